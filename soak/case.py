"""What a workload promises about one piece of its work."""

from collections.abc import Callable
from dataclasses import dataclass, field
from random import Random
from typing import Any

from leafwork import Tree

DOOMED = "Doomed"
"""ClaimCursor the error of a job that is meant to die."""


@dataclass(slots=True)
class Expectation:
    """An abort races with the siblings that it cancels, so some jobs and writes may or may not happen."""

    value: object
    """The root's result, or DOOMED."""
    jobs: int = 0
    optional_jobs: int = 0
    writes: list[str] = field(default_factory=list)
    optional_writes: list[str] = field(default_factory=list)
    interruptible: bool = False
    """Whether a deadline or a cancel may cut it short. Only then is it retried, as a retry hides faults."""
    cancellable: bool = True
    """An instance is not, since no retry brings it back."""


Case = tuple[Tree[Any], Expectation]
Workload = Callable[[str, Random], Case]
"""Draws a case. The keys of its writes start with the given name."""
