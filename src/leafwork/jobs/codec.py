"""Values to JSON and back, by their annotations. A value arrives equal and as annotated, or is refused."""

import gc
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any

import msgspec

from leafwork.errors import ConfigurationError, InvalidValue
from leafwork.jobs.limits import MAX_VALUE_BYTES, MAX_VALUE_DEPTH
from leafwork.jobs.values.annotations import Namespace
from leafwork.jobs.values.base import Converter, encode
from leafwork.jobs.values.builder import Builder
from leafwork.jobs.values.classes import parts_of
from leafwork.jobs.values.refusal import Refusal, Work, refusal_of
from leafwork.jobs.values.untyped import is_json

__all__ = ["Codec", "Json", "ResultCodec", "Work", "reading_annotations"]

Json = bytes | msgspec.Raw

# msgspec writes an integer of this many digits, but reads it only if it has no sign.
_LONGEST_INTEGER = 4300
_UNREADABLE_INTEGER = re.compile(rb"-\d{%d}" % _LONGEST_INTEGER)

_decode_structure = msgspec.json.Decoder(float_hook=len).decode


@contextmanager
def reading_annotations(what: str) -> Iterator[None]:
    try:
        yield
    except NameError as error:
        raise ConfigurationError(
            f"the annotations of {what} are needed at run time, but {error}. "
            "Import or define it at the top level of the module."
        ) from None
    except (TypeError, Refusal) as error:
        raise ConfigurationError(f"{what} cannot be read from JSON as annotated: {error}") from None


class Codec:
    """Writes and reads the values of one annotation. `what` names them in errors."""

    def __init__(self, annotation: Any, what: str, converter: Converter | None = None) -> None:
        self.annotation = annotation
        self.what = what
        with reading_annotations(what):
            self.converter = converter = converter or Builder({}).converter(annotation)
            self.parse, self.build, self._is_safe = converter.parse, converter.build, converter.is_safe

    def decode(self, data: Json) -> Any:
        try:
            return self.build(self.parse(data)) if self.build else self.parse(data)
        except Exception as error:
            raise self.invalid(error) from None

    def encode(self, value: Any) -> bytes:
        try:
            data = encode(value) if self._is_safe(value) else None
        except Exception:  # `dump` finds the place
            data = None
        if data is not None and len(data) < _LONGEST_INTEGER:
            return data
        try:
            if data is None:
                data = encode(self.converter.dump(value))
                _check_depth(data)
            if _UNREADABLE_INTEGER.search(data):
                self.parse(data)
        except Exception as error:
            raise self.invalid(error) from None
        self.check_length(data)
        return data

    def check_length(self, data: bytes) -> None:
        if len(data) > MAX_VALUE_BYTES:
            raise InvalidValue(
                f"{self.what}: {len(data):,} bytes of JSON are past the limit of "
                f"{MAX_VALUE_BYTES >> 20} MiB. Store the data elsewhere and pass a reference."
            )

    def invalid(self, error: Exception) -> InvalidValue:
        return InvalidValue(f"{self.what}: {refusal_of(error)}")


class ResultCodec(Codec):
    """Passes over a field that the annotated class lacks, since no retry would read a result better."""

    def __init__(self, annotation: Any, what: str, namespace: Namespace) -> None:
        with reading_annotations(what):
            super().__init__(annotation, what, Builder(namespace).converter(annotation))
        self._namespace = namespace

    @cached_property
    def for_variables(self) -> Codec:
        converter = Builder(self._namespace, for_variables=True).converter(self.annotation)
        return Codec(self.annotation, self.what, converter)

    def decode(self, data: Json) -> Any:
        # The strict read comes first, so that a union finds the member that has every field.
        try:
            return self.build(self.parse(data)) if self.build else self.parse(data)
        except Exception:
            return self.for_variables.decode(data)

    def reader_of(self, returned: Codec, type: str) -> Callable[[Json], Any]:
        """Reads as this annotation the results of the task `type`, which are annotated as `returned`."""
        if returned.annotation is Any:
            return self.decode
        if self.annotation is Any or self.annotation == returned.annotation:
            return returned.decode

        def read(data: Json) -> Any:
            value = returned.decode(data)
            if self.converter.holds(value):
                return value
            with suppress(InvalidValue):
                return self.decode(self.encode(value))
            # JSON's own values are read as from a task with no annotation, but text is not taken for base64.
            if is_json(value) and not _has_bytes(converted := self.decode(data)):
                return converted
            raise InvalidValue(
                f"{self.what}: it takes `{self.converter.name}`, but {type!r} returns "
                f"`{returned.converter.name}`. Change one of the two annotations."
            )

        return read


def _has_bytes(value: Any) -> bool:
    """Leaves out the fields of objects, for which a dict of text is the usual JSON form."""
    parts = parts_of(value).values() if isinstance(value, Collection) else ()
    return isinstance(value, bytes | bytearray | memoryview) or any(map(_has_bytes, parts))


def _check_depth(data: bytes) -> None:
    if len(data) > 2 * MAX_VALUE_DEPTH and data.count(b"[") + data.count(b"{") > MAX_VALUE_DEPTH:
        level = [_decode_structure(data)]  # the garbage collector is the quickest to list what it holds
        if all(level := gc.get_referents(*level) for _ in range(MAX_VALUE_DEPTH + 1)):
            raise Refusal(f"nested deeper than the limit of {MAX_VALUE_DEPTH} levels", "Flatten it.")
