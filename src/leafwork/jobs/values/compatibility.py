"""Compares two annotations, for a result that is written by one and read by the other."""

from types import NoneType

from msgspec import Raw

from leafwork.jobs.values.base import Converter, Deferred, Wrapper
from leafwork.jobs.values.containers import Array, Dictionary, Unordered
from leafwork.jobs.values.records import Record
from leafwork.jobs.values.scalars import SCALARS
from leafwork.jobs.values.unions import Union
from leafwork.jobs.values.untyped import Untyped

# What JSON gives back equal without an annotation. A tuple may arrive as a list.
_PLAIN = str, int, float, list, dict
_BYTES = bytes, bytearray, memoryview


def has_untyped_dict(converter: Converter) -> bool:
    """Whether it is or holds a dict whose values have no annotation, as `list[dict]` does."""
    if isinstance(converter, Dictionary) and type(converter.parts[1]) is Untyped:
        return True
    return any(map(has_untyped_dict, converter.parts))


def is_misread(writer: Converter, reader: Converter) -> bool:
    """Whether the annotations alone show that `reader` makes another value of what `writer` writes.

    It is false when in doubt, and for JSON of a kind that `reader` does not take, which raises when read.
    """
    if writer.name == reader.name or isinstance(writer, Deferred | Untyped) or isinstance(reader, Deferred):
        return False
    if isinstance(writer, Wrapper):
        return is_misread(writer.inner, reader)
    if isinstance(reader, Wrapper):
        return is_misread(writer, reader.inner)
    if type(reader) is Untyped:
        return _needs_annotation(writer, reader)
    if isinstance(writer, Union):
        return all(is_misread(member, reader) for member in writer.parts)
    if isinstance(reader, Union):
        rivals = [member for member in reader.parts if member.kinds & writer.kinds]
        if SCALARS[str] in rivals:  # it takes any text, so the members after it get none
            del rivals[rivals.index(SCALARS[str]) + 1 :]
        return bool(rivals) and all(is_misread(writer, member) for member in rivals)
    if writer.kinds == reader.kinds == {"str"}:
        return not any(_are_related(one, other) for one in writer.classes for other in reader.classes)
    if isinstance(reader, Dictionary) and writer.keys is not None:
        return writer.classes != (dict,)
    if isinstance(reader, Unordered) and type(writer) is Array:
        return True
    if isinstance(reader, Record) or writer.kinds != reader.kinds or len(writer.parts) != len(reader.parts):
        return False
    return any(map(is_misread, writer.parts, reader.parts))


def _needs_annotation(writer: Converter, untyped: Converter) -> bool:
    if isinstance(writer, Dictionary) and writer.parts[0].kinds.isdisjoint({"str"}):
        return True
    if any(is_misread(part, untyped) for part in writer.parts):
        return True
    is_plain = (issubclass(cls, _PLAIN) or cls in (tuple, NoneType, Raw) for cls in writer.classes)
    return not isinstance(writer, Union) and not all(is_plain)


def _are_related(one: type, other: type) -> bool:
    """Whether values of the two classes, which are both stored as text, may be equal."""
    families = str, _BYTES, one, other
    return any(issubclass(one, family) and issubclass(other, family) for family in families)
