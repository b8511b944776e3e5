"""Tells from two annotations, with no value at hand, whether one could take the values of the other."""

from collections import deque
from datetime import datetime
from decimal import Decimal
from typing import Any

from leafwork.jobs.values.base import Converter, Wrapper
from leafwork.jobs.values.classes import is_numpy_scalar
from leafwork.jobs.values.containers import Array, Dictionary
from leafwork.jobs.values.unions import Union
from leafwork.jobs.values.untyped import Untyped

# Classes, with their subclasses, whose values may be equal to those of the classes beside them.
_CONVERSIONS: list[tuple[Any, Any]] = [
    (int, int | float | Decimal),
    *((cls, cls) for cls in (str, float, datetime, dict)),
    *((family, family) for family in (bytes | bytearray, list | tuple | deque, set | frozenset)),
]


def may_take(taker: Converter, source: Converter, depth: int = 8) -> bool:
    """False if the source has a type, or its items have one, of which the taker accepts no value.

    `depth` ends the descent into a type that contains itself.
    """
    takers = _members(taker)
    return not depth or all(
        any(_may_take_class(each, member, cls, depth) for each in takers)
        for member in _members(source)
        if not isinstance(member, Untyped)
        for cls in member.classes
    )


def has_untyped_dict(converter: Converter) -> bool:
    """Whether it is or holds a dict whose values have no annotation, as `list[dict]` does."""
    if isinstance(converter, Dictionary) and type(converter.parts[1]) is Untyped:
        return True
    return any(map(has_untyped_dict, converter.parts))


def _members(converter: Converter) -> list[Converter]:
    if isinstance(converter, Wrapper):
        return _members(converter.inner)
    if isinstance(converter, Union):
        return [each for member in converter.members for each in _members(member)]
    return [converter]


def _may_take_class(taker: Converter, source: Converter, cls: type, depth: int) -> bool:
    if not taker.classes:
        return True  # only pydantic, or a protocol, knows what it accepts
    if has_untyped_dict(source) and source.kinds & taker.kinds:
        return True  # its JSON is read by the taker's annotation
    wanted = (*taker.classes, taker.annotated) if isinstance(taker, Array | Dictionary) else taker.classes
    if not any(_may_convert(cls, target) for target in wanted):
        return False
    if any(isinstance(taker, kind) and isinstance(source, kind) for kind in (Array, Dictionary)):
        pairs = zip(taker.parts, source.parts, strict=True)
        return all(may_take(part, other, depth - 1) for part, other in pairs)
    return True


def _may_convert(cls: type, target: type) -> bool:
    generic = getattr(target, "__pydantic_generic_metadata__", {}).get("origin")
    return (
        issubclass(cls, generic or target)
        or any(map(is_numpy_scalar, (cls, target)))
        or any(issubclass(cls, given) and issubclass(target, taken) for given, taken in _CONVERSIONS)
    )
