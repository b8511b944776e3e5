"""Converters of lists, tuples, sets and dicts."""

from collections import defaultdict, deque
from collections.abc import Callable, Mapping, Sequence, Set
from datetime import datetime, timezone
from typing import Any

import msgspec

from leafwork.jobs.values.base import Converter, encode
from leafwork.jobs.values.comparison import is_same, items_of
from leafwork.jobs.values.refusal import Refusal, call_at, convert_each, mismatch, refusal_of, unequal
from leafwork.jobs.values.source import applied, for_all, type_is


def _key_guard(key: Converter) -> str | None:
    """Holds for keys that msgspec converts itself, and that still differ from one another when read."""
    if key.build or not key.guard:
        return None
    if key.wire is Any:
        return type_is(str)
    if key.classes == (datetime,):  # a time that a zone skips is the same moment as the time an hour later
        return f"({key.guard}) and ($.tzinfo is None or {applied(type_is(timezone), '$.tzinfo')})"
    return key.guard if key.kinds in ({"str"}, {"int"}) and len(key.classes) == 1 else None


class Array(Converter):
    """Any number of items in order. `cls` arrives, and `annotated` may be an abstract class of that.

    With `is_in_object` it takes only `cls`, since an object that has a tuple is not equal to one with a list.
    """

    kinds = frozenset({"array"})
    _accepted: Any = list | tuple | deque

    def __init__(self, cls: type, annotated: type, item: Converter, is_in_object: bool = False) -> None:
        self._cls, self.annotated, self._item, self._is_in_object = cls, annotated, item, is_in_object
        self.name, self.classes = f"{annotated.__name__}[{item.name}]", (cls,)
        self.parts = (item,)
        self.wire = list[item.wire]  # type: ignore[name-defined]
        if item.build or cls is not list:
            self.build = self._build
        if item.guard and cls in (list, tuple):
            is_accepted = type_is(cls) if is_in_object else f"({type_is(list)} or {type_is(tuple)})"
            self.guard = f"{is_accepted} and {for_all(item.guard)}"

    def _build(self, items: list[Any]) -> Any:
        items = convert_each(self._item.build, items) if self._item.build else items
        try:
            return items if self._cls is list else self._cls(items)
        except TypeError as error:
            raise Refusal(str(error), "Annotate the set's items.") from None

    def holds(self, value: Any) -> bool:
        return isinstance(value, self.annotated) and all(map(self._item.holds, value))  # type: ignore[call-overload]

    def dump(self, value: Any) -> Any:
        if not isinstance(value, self._accepted):
            raise mismatch(self.name, value, f"Pass a {self._cls.__name__}, or change the annotation.")
        if self._is_in_object and not isinstance(value, self._cls):
            raise unequal(value, self._cls)
        if self._cls is deque and getattr(value, "maxlen", None) is not None:
            raise Refusal("its `maxlen` would be lost", "Pass a deque without one.")
        return convert_each(self._item.write, value)


class Unordered(Array):
    """A set or a frozenset."""

    _accepted = Set

    def __init__(self, cls: type, annotated: type, item: Converter) -> None:
        super().__init__(cls, annotated, item)
        if item.wire is not Any and (guard := _key_guard(item)):
            self.guard = f"({type_is(set)} or {type_is(frozenset)}) and {for_all(guard)}"

    def dump(self, value: Any) -> Any:
        written = super().dump(value)
        if len(self.read_back(written)) != len(value):
            raise Refusal("two of its items are one in JSON", "Pass a list.")
        return written


class Tuple(Converter):
    """A fixed number of items, each of its own type."""

    kinds, classes = frozenset({"array"}), (tuple,)

    def __init__(self, items: Sequence[Converter], is_in_object: bool) -> None:
        self._items, self._accepted = items, tuple if is_in_object else (list, tuple)
        self.name = f"tuple[{', '.join(item.name for item in items) or '()'}]"
        self.parts = items
        self.wire = tuple[tuple(item.wire for item in items)]  # type: ignore[misc]
        if any(item.build for item in items):
            self.build = self._build
        guards = [applied(item.guard, f"$[{n}]") for n, item in enumerate(items) if item.guard]
        if len(guards) == len(items):
            self.guard = " and ".join([type_is(tuple), f"len($) == {len(items)}", *guards])

    def _build(self, parsed: tuple[Any, ...]) -> Any:
        pairs = zip(self._items, parsed, strict=True)
        return tuple(convert_each(lambda pair: pair[0].build(pair[1]) if pair[0].build else pair[1], pairs))

    def holds(self, value: Any) -> bool:
        fits = isinstance(value, tuple) and len(value) == len(self._items)
        return fits and all(item.holds(each) for item, each in zip(self._items, value, strict=True))

    def dump(self, value: Any) -> Any:
        if not isinstance(value, self._accepted):
            raise mismatch(self.name, value)
        if len(value) != len(self._items):
            raise Refusal(f"Expected `{self.name}`, got {len(value)} items", "Pass one for each type.")
        return convert_each(lambda pair: pair[0].write(pair[1]), zip(self._items, value, strict=True))


class Dictionary(Converter):
    """A key that is not text is stored as the text of its JSON."""

    kinds = frozenset({"object"})

    def __init__(self, cls: type, annotated: type, key: Converter, item: Converter) -> None:
        self._cls, self.annotated, self._key, self._item = cls, annotated, key, item
        self.name, self.classes = f"{annotated.__name__}[{key.name}, {item.name}]", (cls,)
        self.parts = key, item
        self._has_plain_keys = bool(key_guard := _key_guard(key))
        self.wire = dict[key.wire if self._has_plain_keys else str, item.wire]  # type: ignore[misc]
        if item.build or cls is not dict or not self._has_plain_keys:
            self.build = self._build
        if item.guard and key_guard and cls is not defaultdict:
            self.guard = f"{type_is(dict)} and {for_all(key_guard)} and {for_all(item.guard, '$.values()')}"
        # A defaultdict's factory is not stored. It is the class of the items, as in `defaultdict(list)`.
        self._factory: Callable[[], Any] | None = item.classes[0] if len(item.classes) == 1 else None

    def _build(self, parsed: dict[Any, Any]) -> Any:
        if build := self._item.build:
            parsed = {key: call_at(key, build, item) for key, item in parsed.items()}
        if not self._has_plain_keys:
            count, parsed = len(parsed), {self._read_key(key): item for key, item in parsed.items()}
            if len(parsed) < count:
                raise Refusal("two keys stand for the same value")
        if self._cls is defaultdict:
            return defaultdict(self._factory, parsed)
        return parsed if self._cls is dict else self._cls(parsed)

    def _read_key(self, text: str) -> Any:
        try:
            key = self._key.decode(encode(text))
        except Refusal as refusal:
            try:
                key = self._key.decode(text.encode())
            except Refusal:
                raise refusal.at(text) from None
        try:
            hash(key)
        except TypeError as error:
            raise refusal_of(error).at(text) from None
        return key

    def _write_key(self, key: Any) -> Any:
        if self._key.wire is Any and not self._key.build:
            return next(iter(self._key.dump({key: None})))
        try:
            data = encode(self._key.write(key))
        except Refusal as refusal:
            raise refusal.of_key() from None
        if self._has_plain_keys:
            return self._key.parse(data)
        if data.startswith(b'"'):
            return msgspec.json.decode(data)
        if not is_same(self._key.decode(data), arrived := self._read_key(data.decode())):
            raise Refusal(
                f"a key of type `{type(key).__name__}` would come back as `{type(arrived).__name__}`, "
                "since keys are stored as text",
                "Annotate the keys as one type.",
            )
        return data.decode()

    def holds(self, value: Any) -> bool:
        return isinstance(value, self.annotated) and all(
            self._key.holds(key) and self._item.holds(item)
            for key, item in value.items()  # type: ignore[attr-defined]
        )

    def dump(self, value: Any) -> Any:
        if not isinstance(value, Mapping):
            raise mismatch(self.name, value)
        if self._cls is defaultdict and getattr(value, "default_factory", self._factory) is not self._factory:
            raise Refusal("its `default_factory` would be lost", "Annotate it as a `dict`.")
        way_out = "Use keys that stand for different values."
        return dump_mapping(value, self._write_key, self._item.write, way_out)


def dump_mapping(
    value: Mapping[Any, Any], write_key: Callable[[Any], Any], write_item: Callable[[Any], Any], way_out: str
) -> dict[Any, Any]:
    written = {write_key(key): call_at(key, write_item, item) for key, item in items_of(value)}
    if len(written) < len(value):
        raise Refusal("two keys that are one in JSON", way_out)
    return written
