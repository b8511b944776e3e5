"""What a finalizer is given: one outcome for each child."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any, Generic, Literal, TypeVar, overload

import msgspec

from leafwork.errors import ChildFailed
from leafwork.jobs.failures import describe_error
from leafwork.jobs.names import nearest

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)

FinalState = Literal["succeeded", "dead", "cancelled"]
LiveState = Literal["waiting", "scheduled", "blocked", "ready", "running"]
State = Literal[LiveState, FinalState]


class Outcome(msgspec.Struct, Generic[T_co], frozen=True):
    """How one child ended."""

    id: int
    state: FinalState
    _value: Any = None
    name: str | None = None
    error: str | None = None

    @property
    def ok(self) -> bool:
        return self.state == "succeeded"

    @property
    def value(self) -> T_co:
        """The child's result. Raises ChildFailed if it has none."""
        if self.state == "succeeded":
            value: T_co = self._value
            return value
        error = self.error or ""
        # The first cause is passed up as it is, so that the text does not grow with the tree's depth.
        if error.startswith("ChildFailed: "):
            raise ChildFailed(error.removeprefix("ChildFailed: "))
        name = f" ({self.name})" if self.name else ""
        raise ChildFailed(f"job {self.id}{name} is {self.state}: {error}")


class Results(Generic[T_co]):
    """The outcomes of a job's children, in the order in which they were declared."""

    def __init__(self, outcomes: Iterable[Outcome[T_co]] = ()) -> None:
        self._outcomes = list(outcomes)

    @staticmethod
    def of(*values: T | BaseException, **named: T | BaseException) -> Results[T]:
        """Results for a test. An exception stands for a child that died of it."""
        children = [*((None, value) for value in values), *named.items()]
        return Results(
            Outcome(id, "dead", None, name, describe_error(value))
            if isinstance(value, BaseException)
            else Outcome(id, "succeeded", value, name)
            for id, (name, value) in enumerate(children, 1)
        )

    def __len__(self) -> int:
        return len(self._outcomes)

    def __iter__(self) -> Iterator[Outcome[T_co]]:
        return iter(self._outcomes)

    @overload
    def __getitem__(self, key: int | str) -> Outcome[T_co]: ...
    @overload
    def __getitem__(self, key: slice) -> Results[T_co]: ...
    def __getitem__(self, key: int | str | slice) -> Outcome[T_co] | Results[T_co]:
        if isinstance(key, slice):
            return Results(self._outcomes[key])
        if not isinstance(key, str):
            return self._outcomes[key]
        if key not in self._by_name:
            hint = nearest(key, self._by_name) if len(self._by_name) < 20 else ""
            raise KeyError(f"no child is named {key!r}. {hint}".strip())
        return self._by_name[key]

    def __contains__(self, key: object) -> bool:
        return key in self._by_name if isinstance(key, str) else key in self._outcomes

    @cached_property
    def _by_name(self) -> dict[str, Outcome[T_co]]:
        return {outcome.name: outcome for outcome in self._outcomes if outcome.name is not None}

    def values(self) -> list[T_co]:
        """Every child's value. Raises ChildFailed, which is not retried, if one has none."""
        return [outcome.value for outcome in self._outcomes]

    def successes(self) -> list[T_co]:
        """The values that there are."""
        return [outcome.value for outcome in self._outcomes if outcome.ok]

    def errors(self) -> list[Outcome[T_co]]:
        """The outcomes of the children that are dead or cancelled."""
        return [outcome for outcome in self._outcomes if not outcome.ok]

    def by_id(self) -> dict[int, Outcome[T_co]]:
        return {outcome.id: outcome for outcome in self._outcomes}

    def __repr__(self) -> str:
        return f"<Results of {len(self)} children, {len(self.errors())} failed>"
