"""The limits on size, steps and time that keep one expression from tying up a worker."""

import time
from collections.abc import Callable
from contextvars import ContextVar
from typing import TypeVar

from leafwork.feel.errors import FeelLimitExceeded

MAX_LENGTH = 200_000
MAX_NESTING = 150
MAX_UNUSUAL_KEYS = 200
MAX_STEPS = 1_000_000
# Processor time, since some steps cost a hundred times what most do, such as a fractional power.
MAX_SECONDS = 3.0
STEPS_BETWEEN_CHECKS = 100
ITEMS_PER_STEP = 10
CHARACTERS_PER_STEP = 50
TERMS_PER_STEP = 10
STEPS_PER_SECOND = 200_000
MAX_PATTERN_SIZE = 100_000
MAX_PATTERN_SECONDS = 1.0

A = TypeVar("A")
R = TypeVar("R")


class _Allowance:
    """The steps and time that one evaluation has used.

    The clock starts at the first check, so that a short evaluation never reads it.
    """

    steps = 0.0
    next_check: float = STEPS_BETWEEN_CHECKS
    deadline = 0.0

    def check(self) -> None:
        now = time.thread_time()
        self.deadline = self.deadline or now + MAX_SECONDS
        if self.steps > MAX_STEPS or now > self.deadline:
            limit = f"{MAX_STEPS:,} steps" if self.steps > MAX_STEPS else f"{MAX_SECONDS:g} seconds"
            raise FeelLimitExceeded(
                f"The evaluation takes more than {limit}. Give it less data, or move the work into a job."
            )
        self.next_check = min(self.steps + STEPS_BETWEEN_CHECKS, MAX_STEPS)


_allowance: ContextVar[_Allowance | None] = ContextVar("allowance", default=None)


def bounded(work: Callable[[A], R], argument: A) -> R:
    """Runs one evaluation, with a fresh allowance unless it is part of another."""
    token = _allowance.set(_allowance.get() or _Allowance())
    try:
        return work(argument)
    except RecursionError:
        raise FeelLimitExceeded(
            "The evaluation nests too deeply. Look for a function that calls itself without end, "
            "or a value that contains itself."
        ) from None
    finally:
        _allowance.reset(token)


def spend(steps: float) -> None:
    if allowance := _allowance.get():
        allowance.steps += steps
        if allowance.steps > allowance.next_check:
            allowance.check()


def spend_on(value: object) -> None:
    """Charges for one pass over a value, so that doubling it again and again cannot fill the memory."""
    if type(value) is str:
        spend(len(value) / CHARACTERS_PER_STEP)
    elif type(value) is list or type(value) is dict:
        spend(1 + len(value) / ITEMS_PER_STEP)
