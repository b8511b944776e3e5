"""Converts `Annotated` types whose metadata is msgspec's `Meta`, or a constraint of annotated_types."""

import operator
from collections.abc import Callable, Iterable, Iterator
from decimal import Decimal
from typing import Annotated, Any

import msgspec

from leafwork.jobs.values.base import Converter, Wrapper
from leafwork.jobs.values.refusal import Refusal, refusal_of
from leafwork.jobs.values.source import ref


def _is_multiple(value: Any, step: Any) -> bool:
    if isinstance(value, float) or isinstance(step, float):  # in binary, 0.3 is no multiple of 0.1
        value, step = Decimal(str(value)), Decimal(str(step))
    return not value % step


def _is_in_zone(value: Any, zone: Any) -> bool:
    """Only the offset is stored, so a named zone asks for no more than an aware value."""
    return (value.tzinfo is None) == (zone is None)


# By the attribute in which a constraint of annotated_types has its bound.
_TESTS: dict[str, Callable[[Any, Any], Any]] = {
    "gt": operator.gt,
    "ge": operator.ge,
    "lt": operator.lt,
    "le": operator.le,
    "multiple_of": _is_multiple,
    "min_length": lambda value, bound: len(value) >= bound,
    "max_length": lambda value, bound: len(value) <= bound,
    "tz": _is_in_zone,
    "func": lambda value, test: test(value),
}


def flattened(metadata: Iterable[Any]) -> Iterator[Any]:
    """Takes groups of constraints apart, and a pydantic `Field(...)` unless it names a discriminator."""
    for item in metadata:
        if getattr(item, "__is_annotated_types_grouped_metadata__", False) and not _is_from(item, "pydantic"):
            yield from flattened(item)
        elif _is_from(item, "pydantic") and hasattr(item, "metadata") and not item.discriminator:
            yield from flattened(item.metadata)
        else:
            yield item


def _is_from(item: object, package: str) -> bool:
    return type(item).__module__.partition(".")[0] == package


def needs_pydantic(item: object) -> bool:
    return _is_from(item, "pydantic") or hasattr(item, "__get_pydantic_core_schema__")


def constrained(inner: Converter, metadata: list[Any]) -> Converter:
    """Metadata that is no constraint means nothing here."""
    metas = [item for item in metadata if isinstance(item, msgspec.Meta)]
    rules = [
        (item, test, getattr(item, name))
        for item in metadata
        if _is_from(item, "annotated_types")
        for name, test in _TESTS.items()
        if hasattr(item, name)
    ]
    return _Constrained(inner, metas, rules) if metas or rules else inner


class _Constrained(Wrapper):
    """msgspec checks the `metas` as it decodes. Each rule is a constraint with its test and its bound."""

    def __init__(self, inner: Converter, metas: list[Any], rules: list[tuple[Any, Any, Any]]) -> None:
        self.wrap(inner)
        self._rules = rules
        self.wire = Annotated[inner.wire, *metas] if metas else inner.wire
        self.build = self._build if rules else inner.build
        if inner.guard:
            self.guard = f"({inner.guard}) and {ref(self._is_met)}($)"

    def _build(self, parsed: Any) -> Any:
        value = self.inner.build(parsed) if self.inner.build else parsed
        for constraint, test, bound in () if value is None else self._rules:
            try:
                is_met = test(value, bound)
            except Exception as error:
                raise refusal_of(error) from error
            if not is_met:
                raise Refusal(f"Expected `{self.name}` that meets {constraint!r}")
        return value

    def _is_met(self, value: Any) -> bool:
        try:
            self.read_back(value)
        except Refusal:
            return False
        return True

    def dump(self, value: Any) -> Any:
        written = self.inner.write(value)
        self.read_back(written)
        return written
