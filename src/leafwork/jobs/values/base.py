"""What every converter does."""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any

import msgspec

from leafwork.jobs.values.classes import is_model
from leafwork.jobs.values.refusal import Refusal, refusal_of
from leafwork.jobs.values.source import predicate

Build = Callable[[Any], Any]

EVERY_KIND = frozenset({"null", "bool", "int", "float", "str", "array", "object"})


def _write_other(value: Any) -> Any:
    """For the values that a guard lets through and msgspec does not know: models, and paths and the like."""
    if is_model(type(value)):
        from leafwork.jobs.values.pydantic.converter import write_guarded

        return write_guarded(value)
    return str(value)


# Takes only what a converter has written, or what its guard has passed.
encode = msgspec.json.Encoder(enc_hook=_write_other).encode


class Converter:
    """Writes and reads the values of one annotation.

    What `write` returns is read back as an equal value, and anything else is refused. A converter that runs
    code of the value's own class makes sure of that by reading the value back and comparing the two.
    """

    name: str  # in errors
    classes: tuple[type, ...] = ()  # of the values that it reads
    kinds = EVERY_KIND  # of the JSON that it writes
    keys: frozenset[str] | None = None  # of the object that it writes, if they are fixed

    # Reading has two steps: msgspec decodes the JSON as `wire`, and `build` makes the value from that.
    wire: Any = msgspec.Raw
    build: Build | None = None

    # Holds only for values that lose nothing if `encode` takes them as they are. It need not hold for all.
    guard: str | None = None

    def dump(self, value: Any) -> Any:
        """What `encode` is to take in place of the value."""
        raise NotImplementedError

    def holds(self, value: Any) -> bool:
        """Whether the value is of this type already, as a type checker sees it."""
        return isinstance(value, self.classes)

    @cached_property
    def is_safe(self) -> Callable[[Any], Any]:
        return predicate(self.guard or "False")

    def write(self, value: Any) -> Any:
        try:
            if self.is_safe(value):
                return msgspec.Raw(encode(value))
        except (ValueError, AttributeError):
            pass  # `dump` finds the surrogate, the endless integer or the deleted field
        return self.dump(value)

    @cached_property
    def parse(self) -> Callable[[bytes | msgspec.Raw], Any]:
        return msgspec.json.Decoder(self.wire).decode

    def decode(self, data: bytes | msgspec.Raw) -> Any:
        try:
            parsed = self.parse(data)
            return self.build(parsed) if self.build else parsed
        except Exception as error:
            raise refusal_of(error) from error

    def read_back(self, written: Any) -> Any:
        return self.decode(encode(written))


def convert_each(convert: Build, items: Iterable[Any]) -> list[Any]:
    done: list[Any] = []
    try:
        for item in items:
            done.append(convert(item))
    except Refusal as refusal:
        raise refusal.at(f"[{len(done)}]") from refusal.__cause__
    return done


def convert_at(step: str, convert: Build, value: Any) -> Any:
    try:
        return convert(value)
    except Refusal as refusal:
        raise refusal.at(step) from refusal.__cause__


class Deferred(Converter):
    """Stands for a type inside its own definition."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.build = lambda raw: self._target.decode(raw)

    def complete(self, target: Converter) -> None:
        self._target = target
        self.name, self.classes, self.kinds, self.keys = (
            target.name,
            target.classes,
            target.kinds,
            target.keys,
        )

    def dump(self, value: Any) -> Any:
        return self._target.write(value)

    def holds(self, value: Any) -> bool:
        return self._target.holds(value)
