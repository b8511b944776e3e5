"""Converters for where no annotation says what a value is."""

from collections import deque
from collections.abc import Mapping
from enum import Enum
from typing import Any

from leafwork.jobs.values.base import Converter, convert_at, convert_each
from leafwork.jobs.values.classes import field_names, is_model, is_named_tuple, without_numpy
from leafwork.jobs.values.containers import items_of
from leafwork.jobs.values.refusal import Refusal, Work, key_step, unwritable
from leafwork.jobs.values.scalars import SCALAR_TYPES, TEXT_TYPES, Scalar
from leafwork.jobs.values.source import ref

_ALWAYS_JSON = frozenset({str, int, bool, type(None)})
_SCALARS = [Scalar(cls) for cls in (type(None), bool, int, float, str)]
_ANNOTATABLE = (*SCALAR_TYPES, *TEXT_TYPES, Enum, tuple, set, frozenset, deque)


def is_json(value: Any, levels: int = 40) -> bool:
    """Whether it is made of nothing but JSON's own types and tuples, and is far from the limit on depth."""
    kind = type(value)
    if kind is dict and levels:
        for key, item in value.items():
            if type(key) is not str or not (type(item) in _ALWAYS_JSON or is_json(item, levels - 1)):
                return False
        return True
    if (kind is list or kind is tuple) and levels:
        for item in value:  # noqa: SIM110 (a generator takes twice as long)
            if type(item) not in _ALWAYS_JSON and not is_json(item, levels - 1):
                return False
        return True
    return kind in _ALWAYS_JSON or (kind is float and value - value == 0.0)


ANY_GUARD = f"type($) in {ref(_ALWAYS_JSON)} or {ref(is_json)}($)"


class Untyped(Converter):
    """Takes only what JSON gives back equal, and tuples, which arrive as lists."""

    name, wire = "Any", Any
    classes: tuple[type, ...] = (object,)
    guard: str | None = ANY_GUARD

    def write(self, value: Any) -> Any:
        return self.dump(value)  # it is here because the guard of the whole has failed

    def dump(self, value: Any) -> Any:
        value = without_numpy(value)
        if isinstance(value, Enum) or is_named_tuple(type(value)) or field_names(type(value)) is not None:
            return self._dump_other(value)
        if isinstance(value, list | tuple):
            return convert_each(self.dump, value)
        if isinstance(value, Mapping):
            written = {
                self._dump_key(key): convert_at(key_step(key), self.dump, item)
                for key, item in items_of(value)
            }
            if len(written) < len(value):
                raise Refusal("two keys that are one in JSON", "Make the keys differ as text.")
            return written
        for scalar in _SCALARS:
            if scalar.holds(value):
                return scalar.dump(value)
        return self._dump_other(value)

    def _dump_key(self, key: Any) -> str:
        if not isinstance(key, str) or isinstance(key, Enum):
            name = type(key).__name__
            raise Refusal(
                f"a key of type `{name}` would arrive as text, since no annotation says what it is",
                f"Annotate the dict as `dict[{name}, ...]`, or make its keys text.",
            )
        text: str = self.dump(key)
        return text

    def _dump_other(self, value: Any) -> Any:
        name = type(value).__name__
        if isinstance(value, Work):
            raise unwritable(value)
        if isinstance(value, _ANNOTATABLE) or is_model(type(value)) or field_names(type(value)) is not None:
            raise Refusal(
                f"`{name}` would arrive as one of JSON's own types, since no annotation says what it is",
                f"Annotate it as `{name}`, or convert it.",
            )
        raise unwritable(value)


class Unsupported(Untyped):
    """A class that has no form in JSON. A parameter that has it can still be left to its default.

    An abstract one, such as Hashable, takes those of JSON's own values that are instances of it.
    """

    guard = None

    def __init__(self, name: str, cls: Any) -> None:
        self.name, self.classes, self._cls, self.build = name, (), cls, self._checked

    def holds(self, value: Any) -> bool:
        try:
            return isinstance(value, self._cls)
        except TypeError:  # a protocol that only a type checker can check
            return True

    def _checked(self, value: Any) -> Any:
        if not self.holds(value) or getattr(self._cls, "_is_protocol", False):
            raise self._refusal()
        return value

    def _refusal(self) -> Refusal:
        return Refusal(
            f"a value of type {self.name} cannot be written as JSON",
            "Annotate it as a dataclass, a model or a struct of your own, or pass an id to look it up by.",
        )

    def dump(self, value: Any) -> Any:
        if not is_json(value):
            raise self._refusal()
        return self.read_back(Untyped().dump(value))
