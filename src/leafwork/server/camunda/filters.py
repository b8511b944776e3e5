"""Camunda's filters, as the conditions of a search."""

import re
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from typing import Annotated, Any, NamedTuple

import msgspec

from leafwork.errors import InvalidValue
from leafwork.server.camunda.shapes import as_key, unsupported

_EQUALITY = {"$eq": "eq", "$neq": "ne", "$exists": "exists", "$in": "in", "$notIn": "not_in"}
_PATTERN = {**_EQUALITY, "$like": "like"}
_ORDER = {**_EQUALITY, "$gt": "gt", "$gte": "gte", "$lt": "lt", "$lte": "lte"}
_MEMBERSHIP = {"$eq": "has", "$in": "has_any"}

_Text = Annotated[str, msgspec.Meta(pattern="^[^\\x00]*$")]
_Number = Annotated[int, msgspec.Meta(ge=-(2**31), lt=2**31)]
_Time = Annotated[datetime, msgspec.Meta(tz=True)]


class Field(NamedTuple):
    """A field of a record: how a filter's value for it is read, and how its own is written."""

    column: str
    operators: Mapping[str, str]
    read: Callable[[Any], object]
    write: Callable[[Any], object] = lambda value: value

    def conditions(self, name: str, wanted: object) -> dict[str, object]:
        conditions = {}
        for operator, value in (wanted if isinstance(wanted, dict) else {"$eq": wanted}).items():
            if operator not in self.operators:
                raise unsupported(f"{operator} on `{name}`", f"Use one of {', '.join(self.operators)}.")
            try:
                conditions[self.operators[operator]] = self._operand(operator, value)
            except (msgspec.ValidationError, OverflowError) as error:
                raise InvalidValue(f"in the filter on `{name}`: {error}") from None
        return conditions

    def _operand(self, operator: str, value: Any) -> object:
        if operator == "$exists":
            return msgspec.convert(value, bool)
        if operator in ("$in", "$notIn"):
            return [self.read(each) for each in msgspec.convert(value, list)]
        return _like(str(self.read(value))) if operator == "$like" else self.read(value)


def _like(pattern: str) -> str:
    """Camunda's wildcards are * and ?, and a backslash escapes them."""

    def translate(part: re.Match[str]) -> str:
        return {"*": "%", "?": "_"}.get(part[0]) or f"\\{part[0][-1]}"

    return re.sub(r"\\.|[*?%_\\]", translate, pattern, flags=re.DOTALL)


def _as(shape: Any) -> Callable[[Any], Any]:
    return lambda value: msgspec.convert(value, shape)


def key(column: str) -> Field:
    return Field(column, _EQUALITY, lambda value: as_key(_as(str)(value)), lambda id: id and str(id))


def text(column: str) -> Field:
    return Field(column, _PATTERN, _as(_Text))


def number(column: str) -> Field:
    return Field(column, _ORDER, _as(_Number))


def time(column: str) -> Field:
    return Field(column, _ORDER, lambda value: _as(_Time)(value).astimezone(UTC))


def flag(column: str) -> Field:
    return Field(column, {"$eq": "eq"}, _as(bool))


def member(column: str) -> Field:
    return Field(column, _MEMBERSHIP, _as(_Text))


def state(ours: Mapping[str, str], never: str) -> Field:
    """`ours` maps Camunda's states to Leafwork's. `never` lists Camunda's others, which match no record."""
    known = {**{name: name for name in never.split()}, **ours}

    def read(value: object) -> str:
        if not isinstance(value, str) or value not in known:
            raise InvalidValue(f"there is no state {value!r:.80}. Use one of {', '.join(ours)}.")
        return known[value]

    return Field("state", _EQUALITY, read, {name: theirs for theirs, name in ours.items()}.__getitem__)
