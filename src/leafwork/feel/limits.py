"""The bounds that keep one expression from holding a worker."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import TypeVar

from leafwork.feel.errors import FeelLimitExceeded

MAX_LENGTH = 200_000
MAX_NESTING = 150
MAX_UNUSUAL_KEYS = 200
MAX_STEPS = 1_000_000
ITEMS_PER_STEP = 10
CHARACTERS_PER_STEP = 50
TERMS_PER_STEP = 10
STEPS_PER_SECOND = 200_000
MAX_PATTERN_SIZE = 100_000
MAX_PATTERN_SECONDS = 1.0

A = TypeVar("A")
R = TypeVar("R")

_steps_left: ContextVar[list[float] | None] = ContextVar("steps_left", default=None)


def bounded(work: Callable[[A], R], argument: A) -> R:
    """Runs one evaluation, with a fresh allowance of steps unless it is part of another."""
    token = _steps_left.set(_steps_left.get() or [MAX_STEPS])
    try:
        return work(argument)
    except RecursionError:
        raise FeelLimitExceeded(
            "The evaluation nests too deeply. Look for a function that calls itself without end, "
            "or a value that contains itself."
        ) from None
    finally:
        _steps_left.reset(token)


def spend(steps: float) -> None:
    if left := _steps_left.get():
        left[0] -= steps
        if left[0] < 0:
            raise FeelLimitExceeded(
                f"The evaluation takes more than {MAX_STEPS:,} steps. "
                "Give it less data, or move the work into a job."
            )


def spend_on(value: object) -> None:
    """Charges for one pass over a value, so that doubling it again and again cannot fill the memory."""
    if type(value) is str:
        spend(len(value) / CHARACTERS_PER_STEP)
    elif type(value) is list or type(value) is dict:
        spend(1 + len(value) / ITEMS_PER_STEP)
