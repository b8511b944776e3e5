"""Compares a value with what was read back from its JSON.

`==` will not do: a class may have none or leave fields out of it, and to it True is 1 and -0.0 is 0.0.
"""

import threading
from collections import OrderedDict, defaultdict, deque
from collections.abc import Collection, Iterator, Mapping, Set
from datetime import datetime, time
from decimal import Decimal
from enum import Enum
from typing import Any

from leafwork.jobs.values import classes
from leafwork.jobs.values.refusal import Refusal, key_step

_BY_EQUALITY = frozenset({str, int, bool, bytes})
# Two values of one of these types are the same if they are equal and not zero, which has a sign.
PLAIN_TYPES = _BY_EQUALITY | {float}
_LOCKS = type(threading.Lock()), type(threading.RLock())
_MISSING = object()


def check_same(given: Any, arrived: Any, converts_enums: bool = False) -> None:
    """A value may arrive as its equal of a plainer type, such as 1 as 1.0 or a Counter as a dict.

    An enum or a named tuple may only with `converts_enums`, which says that its annotation asked for that.
    """
    _Comparison(converts_enums).check(given, arrived)


def is_same(given: Any, arrived: Any) -> bool:
    try:
        check_same(given, arrived)
    except Refusal:
        return False
    return True


def _changed() -> Refusal:
    return Refusal(
        "it would not come back from JSON as it is",
        "Its class must store every attribute, and leave a value alone that it has already validated.",
    )


def _masked() -> Refusal:
    return Refusal(
        "a secret would not come back from JSON, where it is masked",
        "Arguments and results are stored as plain text, so have the task look the secret up.",
    )


def _retyped(given: Any, arrived: Any) -> Refusal:
    name = type(given).__name__
    return Refusal(
        f"`{name}` would come back as `{type(arrived).__name__}`",
        f"Annotate it as `{name}`, or convert the value.",
    )


class _Comparison:
    def __init__(self, converts_enums: bool) -> None:
        self._converts_enums = converts_enums
        self._seen: dict[tuple[int, int], object] = {}  # since an attribute may lead back to its owner

    def check(self, given: Any, arrived: Any) -> None:
        kind = type(given)
        if given is arrived:
            return
        if kind is not type(arrived):
            self._check_converted(given, arrived)
        elif kind in _BY_EQUALITY:
            if given != arrived:
                raise _changed()
        elif kind is float or kind is Decimal:
            if str(given) != str(arrived):
                raise _changed()
        elif kind is list or kind is tuple:
            self._check_items(given, arrived)
        elif (pair := (id(given), id(arrived))) not in self._seen:
            self._seen[pair] = given, arrived
            self._check_alike(given, arrived)

    def _check_converted(self, given: Any, arrived: Any) -> None:
        kind, target = type(given), type(arrived)
        if (plain := classes.without_numpy(given)) is not given:
            return self.check(plain, arrived)
        if classes.is_model(kind) and classes.is_model(target):
            if _unparametrized(kind) is not _unparametrized(target):
                raise _retyped(given, arrived)
            return self._check_model(given, arrived)
        is_named = isinstance(given, Enum) or classes.is_named_tuple(kind)
        if (is_named and not self._converts_enums) or bool in (kind, target) or classes.field_names(kind):
            raise _retyped(given, arrived)
        for family in (list | tuple | deque), Set, Mapping:
            if isinstance(given, family) and isinstance(arrived, family):
                return self._check_collection(given, arrived)
        is_related = isinstance(given, target) or isinstance(arrived, kind)
        is_widened = isinstance(given, int) and isinstance(arrived, float | Decimal)
        if not (is_related or is_widened or isinstance(given, bytes | bytearray)) or given != arrived:
            raise _retyped(given, arrived)
        return None

    def _check_alike(self, given: Any, arrived: Any) -> None:
        kind = type(given)
        if classes.is_model(kind):
            self._check_model(given, arrived)
        elif (names := classes.field_names(kind)) is not None:
            self._check_attributes(kind, _record_state(given, names), _record_state(arrived, names))
        elif isinstance(given, list | tuple | deque | Set | Mapping):
            self._check_collection(given, arrived)
        elif isinstance(given, datetime | time):
            if _moment(given) != _moment(arrived):
                raise _changed()
        elif kind.__eq__ is not object.__eq__:  # type: ignore[comparison-overlap]
            if not _equals(given, arrived):
                raise _masked() if hasattr(given, "get_secret_value") else _changed()
        elif kind not in _LOCKS:
            try:
                states = given.__reduce_ex__(4), arrived.__reduce_ex__(4)
            except TypeError:  # whatever it holds cannot be seen
                raise _changed() from None
            if isinstance(given, Iterator) or not is_same(states[0][:3], states[1][:3]):
                raise _changed()

    def _check_model(self, given: Any, arrived: Any) -> None:
        kind = type(given)
        self._check_attributes(kind, given.__dict__, arrived.__dict__)
        if given.__pydantic_extra__ or arrived.__pydantic_extra__:
            self._check_attributes(kind, given.__pydantic_extra__ or {}, arrived.__pydantic_extra__ or {})
        if kind.__private_attributes__:
            private = (getattr(model, "__pydantic_private__", None) or {} for model in (given, arrived))
            self._check_attributes(kind, *private)
        if (
            given.__pydantic_fields_set__ != arrived.__pydantic_fields_set__
            and not kind.__pydantic_root_model__
        ):
            self._check_unset(given, arrived)

    def _check_unset(self, given: Any, arrived: Any) -> None:
        from leafwork.jobs.values.pydantic.unset import is_written_though_unset

        # An extra field has no default, so it is there whether or not it counts as set.
        for name in (given.__pydantic_fields_set__ ^ arrived.__pydantic_fields_set__) & given.__dict__.keys():
            if name in given.__pydantic_fields_set__:
                raise Refusal("it is set, and would come back unset", "Have its model write it.", f".{name}")
            if not is_written_though_unset(given, name, with_tags=True):
                raise Refusal("it is unset, and would come back set", "Give it a value.", f".{name}")

    def _check_attributes(self, kind: type, given: dict[str, Any], arrived: dict[str, Any]) -> None:
        if given.keys() != arrived.keys():
            given, arrived = classes.without_caches(kind, given), classes.without_caches(kind, arrived)
            for name in given.keys() ^ arrived.keys():
                raise Refusal(
                    f"`{kind.__name__}` would come back with{'out' * (name in given)} this attribute",
                    "Make it a field, or leave it out.",
                    key_step(name),
                )
        for name, item in given.items():
            other = arrived[name]
            if item is other or (type(item) is type(other) in PLAIN_TYPES and item == other and item):
                continue
            try:
                self.check(item, other)
            except Refusal as refusal:
                if classes.without_caches(kind, {name: item}):
                    raise refusal.at(key_step(name)) from None

    def _check_collection(self, given: Any, arrived: Any) -> None:
        if len(given) != len(arrived):
            raise _changed()
        for kind, setting in (deque, "maxlen"), (defaultdict, "default_factory"):
            are_both = isinstance(given, kind) and isinstance(arrived, kind)
            if are_both and getattr(given, setting) != getattr(arrived, setting):
                raise Refusal(f"its `{setting}` would be lost", f"Pass a {kind.__name__} without one.")
        if not isinstance(given, Set | Mapping):
            return self._check_items(given, arrived)
        if isinstance(given, OrderedDict):
            self._check_items(given, arrived)
        for key, counterpart in self._pairs(given, arrived):
            if isinstance(given, Mapping):
                try:
                    self.check(given[key], arrived[counterpart])
                except Refusal as refusal:
                    raise refusal.at(key_step(key)) from None
        return None

    def _check_items(self, given: Collection[Any], arrived: Collection[Any]) -> None:
        if len(given) != len(arrived):
            raise _changed()
        for position, pair in enumerate(zip(given, arrived, strict=True)):
            try:
                self.check(*pair)
            except Refusal as refusal:
                raise refusal.at(f"[{position}]") from None

    def _pairs(self, given: Collection[Any], arrived: Collection[Any]) -> Iterator[tuple[Any, Any]]:
        """Each key or member with the one that it came back as."""
        left = {item: item for item in arrived}
        for item in given:
            match = left.get(item, _MISSING)
            if match is _MISSING:  # it may be hashed by its identity
                match = next((other for other in left if is_same(item, other)), next(iter(left)))
            self.check(item, match)
            yield item, left.pop(match)


def _unparametrized(model: Any) -> Any:
    return model.__pydantic_generic_metadata__["origin"] or model


def _record_state(value: Any, names: tuple[str, ...]) -> dict[str, Any]:
    return classes.attributes_of(value) | {name: getattr(value, name, _MISSING) for name in names}


def _moment(value: datetime | time) -> object:
    return value.replace(tzinfo=None), value.utcoffset(), value.tzinfo is None


def _equals(given: Any, arrived: Any) -> bool:
    equal = given == arrived
    return bool(equal.all(axis=None) if hasattr(equal, "all") else equal)  # arrays compare item by item
