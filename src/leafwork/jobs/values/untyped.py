"""Converters for where no annotation says what a value is."""

from collections import deque
from collections.abc import Mapping
from enum import Enum
from typing import Any

from leafwork.jobs.values.base import Converter, convert_at, convert_each
from leafwork.jobs.values.classes import field_names, is_model, is_named_tuple, plain_scalar
from leafwork.jobs.values.comparison import items_of
from leafwork.jobs.values.refusal import Refusal, Work, key_step, unequal, unwritable
from leafwork.jobs.values.scalars import SCALAR_TYPES, TEXT_TYPES, Scalar
from leafwork.jobs.values.source import ref

_ALWAYS_JSON = frozenset({str, int, bool, type(None)})
_SCALARS = [Scalar(cls) for cls in (type(None), bool, int, float, str)]
_USE_OWN_CLASS = "Annotate it as a dataclass, a model or a struct of your own, or pass an id in its place."
_ANNOTATABLE = (*SCALAR_TYPES, *TEXT_TYPES, Enum, tuple, set, frozenset, deque)


def is_json(value: Any, levels: int = 40, tuples: bool = True) -> bool:
    """Whether it is made of nothing but JSON's own types and tuples, and is far from the limit on depth."""
    kind = type(value)
    if kind is dict and levels:
        for key, item in value.items():
            if type(key) is not str or not (type(item) in _ALWAYS_JSON or is_json(item, levels - 1, tuples)):
                return False
        return True
    if (kind is list or (kind is tuple and tuples)) and levels:
        for item in value:
            if type(item) not in _ALWAYS_JSON and not is_json(item, levels - 1, tuples):
                return False
        return True
    return kind in _ALWAYS_JSON or (kind is float and value - value == 0.0)


class Untyped(Converter):
    """Takes only what JSON gives back equal. Outside an object, a tuple may also arrive as a list."""

    name, wire = "Any", Any
    classes: tuple[type, ...] = (object,)
    guard: str | None = f"type($) in {ref(_ALWAYS_JSON)} or {ref(is_json)}($)"
    _is_in_object = False

    def __init__(self, is_in_object: bool = False) -> None:
        if is_in_object:
            self._is_in_object = True
            self.guard = f"type($) in {ref(_ALWAYS_JSON)} or {ref(is_json)}($, tuples=False)"

    def write(self, value: Any) -> Any:
        return self.dump(value)  # it is here because the guard of the whole has failed

    def dump(self, value: Any) -> Any:
        value = plain_scalar(value)
        if isinstance(value, Enum) or is_named_tuple(type(value)) or field_names(type(value)) is not None:
            return self._dump_other(value)
        if isinstance(value, tuple) and self._is_in_object:
            raise unequal(value, list)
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
        if not isinstance(plain_scalar(key), str):
            name = type(key).__name__
            raise Refusal(
                f"a key of type `{name}` would arrive as text, since no annotation says what it is",
                f"Annotate the dict as `dict[{name}, ...]`, or make its keys text.",
            )
        text: str = self.dump(key)
        return text

    def _dump_other(self, value: Any) -> Any:
        name = type(value).__name__
        has_fields = is_model(type(value)) or field_names(type(value)) is not None
        if not isinstance(value, Work) and (has_fields or isinstance(value, _ANNOTATABLE)):
            how = ' with `model_dump(mode="json")`' if is_model(type(value)) else ""
            raise Refusal(
                f"`{name}` would arrive as one of JSON's own types, since no annotation says what it is",
                f"Annotate it as `{name}`, or convert it{how}.",
            )
        raise unwritable(value)


class Unsupported(Untyped):
    """A class that has no form in JSON. A parameter that has it can still be left to its default.

    An abstract one, such as Hashable, takes those of JSON's own values that are instances of it.
    """

    guard = None

    def __init__(self, name: str, cls: Any, way_out: str = _USE_OWN_CLASS) -> None:
        self._way_out = way_out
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
        return Refusal(f"a value of type {self.name} cannot be written as JSON", self._way_out)

    def dump(self, value: Any) -> Any:
        if not is_json(value):
            raise self._refusal()
        return self.read_back(Untyped().dump(value))
