"""The order in which contenders run."""

from collections.abc import Iterator, Sequence
from typing import TypeVar

T = TypeVar("T")


def take_turns(entrants: Sequence[T], runs: int) -> Iterator[tuple[int, T]]:
    """Yields each entrant once per round, so that a period in which the machine is slow affects them all."""
    for round_number in range(1, runs + 1):
        # Alternate rounds go backwards, so that nobody always follows the same neighbour.
        for entrant in entrants if round_number % 2 else reversed(entrants):
            yield round_number, entrant
