"""Compares two annotations, for a result that is written by one and read by the other."""

from leafwork.jobs.values.base import Converter
from leafwork.jobs.values.containers import Dictionary
from leafwork.jobs.values.untyped import Untyped


def has_untyped_dict(converter: Converter) -> bool:
    """Whether it is or holds a dict whose values have no annotation, as `list[dict]` does."""
    if isinstance(converter, Dictionary) and type(converter.parts[1]) is Untyped:
        return True
    return any(map(has_untyped_dict, converter.parts))
