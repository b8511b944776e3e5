"""Values to JSON and back, by their annotations. A value comes back equal or is refused."""

import gc
import math
from pathlib import PurePath
from typing import Any

import msgspec

from leafwork.errors import ConfigurationError, InvalidValue
from leafwork.jobs.limits import MAX_VALUE_BYTES, MAX_VALUE_DEPTH

Json = bytes | msgspec.Raw


class Work:
    """A task, a job or a tree, none of which is a value."""

    __slots__ = ()


def _to_plain(value: Any) -> Any:
    if isinstance(value, Work):
        raise TypeError("a job cannot be written as JSON. Return one tree, such as `finalizer.job() << jobs`")
    if hasattr(value, "model_validate_json"):
        return _dump_pydantic(value)
    if isinstance(value, str | PurePath):
        return "".join(str(value))  # `str()` alone may hand a subclass back
    raise TypeError(f"a value of type {type(value).__name__} cannot be written as JSON")


def _dump_pydantic(model: Any) -> Any:
    # A model can lose data in its own dump: secrets are masked, and NaN becomes null.
    text = model.model_dump_json(by_alias=True, round_trip=True)
    before, after = model.model_dump(), model.model_validate_json(text).model_dump()
    for field, value in before.items():
        if after.get(field) != value:
            raise ValueError(f"{type(model).__name__}.{field} would not come back from JSON as it is")
    return msgspec.json.decode(text)


def _from_plain(annotation: Any, value: Any) -> Any:
    if hasattr(annotation, "model_validate_json"):
        return annotation.model_validate_json(msgspec.json.encode(value))
    if isinstance(annotation, type) and issubclass(annotation, PurePath):
        return annotation(value)
    return value


_encode = msgspec.json.Encoder(enc_hook=_to_plain).encode


def _check_plain(value: Any, path: str = "$", depth: int = 0) -> None:
    """Finds what JSON cannot hold in a value that is made of builtins."""
    if depth > MAX_VALUE_DEPTH:
        raise ValueError(f"nested deeper than the limit of {MAX_VALUE_DEPTH} levels - at `{path[:60]}...`")
    if isinstance(value, dict):
        if len(msgspec.to_builtins(dict.fromkeys(value), str_keys=True)) < len(value):
            raise ValueError(f"two keys that are one in JSON - at `{path}`")
        for key, item in value.items():
            _check_plain(key, path, depth)
            _check_plain(item, f"{path}.{key}", depth + 1)
    elif isinstance(value, list | tuple):
        for position, item in enumerate(value):
            _check_plain(item, f"{path}[{position}]", depth + 1)
    elif isinstance(value, float) and not math.isfinite(value):
        raise ValueError(f"JSON has no {value} - at `{path}`")
    elif isinstance(value, str) and value.encode(errors="ignore").decode() != value:
        raise ValueError(f"JSON has no lone surrogates, as in {value[:60]!r} - at `{path}`")


def _may_be_deep(plain: Any) -> bool:
    """Goes down level by level. The garbage collector is the quickest to list what lists and dicts hold."""
    level = [plain]
    return all(level := gc.get_referents(*level) for _ in range(MAX_VALUE_DEPTH))


def _is_sound(plain: Any) -> bool:
    """Whether `_check_plain` is sure to find no fault but a surrogate. Much quicker than it."""
    level = [plain]
    for _ in range(MAX_VALUE_DEPTH + 1):
        below: list[Any] = []
        for value in level:
            kind = type(value)
            if kind is dict:
                if any(type(key) is not str for key in value):
                    return False
                below += value.values()
            elif kind is list or kind is tuple:
                below += value
            elif kind is float and not math.isfinite(value):
                return False
        if not (level := below):
            return True
    return False


def _check_fields_kept(given: Any, kept: Any, path: str = "$") -> None:
    if isinstance(given, dict) and isinstance(kept, dict):
        if len(kept) < len(given):
            raise ValueError(
                f"its annotation has no field {min(map(repr, given.keys() - kept.keys()))} - at `{path}`"
            )
        for key, item in given.items():
            _check_fields_kept(item, kept.get(key), f"{path}.{key}")
    elif isinstance(given, list | tuple) and isinstance(kept, list | tuple) and given != kept:
        for position, pair in enumerate(zip(given, kept, strict=False)):
            _check_fields_kept(*pair, f"{path}[{position}]")


def _builtins(value: Any) -> Any:
    return msgspec.to_builtins(value, builtin_types=(bytes, bytearray), enc_hook=_to_plain)


def _explain(value: Any, error: Exception) -> str:
    """Says where in a value the encoder stopped, which the encoder does not."""
    if isinstance(error, RecursionError):
        return f"it holds itself, or is nested deeper than the limit of {MAX_VALUE_DEPTH} levels"
    if isinstance(error, UnicodeError | msgspec.ValidationError):
        try:
            _check_plain(_builtins(value))  # NaN is a better reason than the null that it became
        except ValueError as located:
            return str(located)
    elif isinstance(value, dict | msgspec.Struct):
        fields = value if isinstance(value, dict) else msgspec.structs.asdict(value)
        for key, item in fields.items():
            try:
                _encode(None if item is msgspec.UNSET else item)
            except (TypeError, ValueError):
                return f"{error} - at `$.{key}`"
    return str(error)


class Codec:
    """Writes and reads the values of one annotation. `what` names them in errors."""

    def __init__(self, annotation: Any, what: str) -> None:
        self.annotation = annotation
        self.what = what
        try:
            self._decode = msgspec.json.Decoder(annotation, dec_hook=_from_plain).decode
        except (TypeError, NameError) as error:
            raise ConfigurationError(f"{what} cannot be read from JSON as annotated: {error}") from None

    def decode(self, data: Json) -> Any:
        try:
            return self._decode(data)
        except (ValueError, RecursionError) as error:
            raise InvalidValue(f"{self.what}: {error}") from None

    def encode(self, value: Any) -> bytes:
        try:
            data = _encode(value)
            if len(data) > 2 * MAX_VALUE_DEPTH:
                self._check_size(value, data)
            if self._decode(data) != value:
                self._check_changes(value)
        except (TypeError, ValueError, RecursionError) as error:
            raise InvalidValue(f"{self.what}: {_explain(value, error)}") from None
        return data

    def _check_size(self, value: Any, data: bytes) -> None:
        if len(data) > MAX_VALUE_BYTES:
            raise ValueError(
                f"{len(data):,} bytes of JSON are past the limit of {MAX_VALUE_BYTES >> 20} MiB. "
                "Store the data elsewhere and pass a reference."
            )
        if data.count(b"[") + data.count(b"{") > MAX_VALUE_DEPTH and _may_be_deep(plain := _builtins(value)):
            _check_plain(plain)

    def _check_changes(self, value: Any) -> None:
        """Most changes are what the annotation asks for, such as a tuple to a list. Some lose data."""
        plain = _builtins(value)
        if not _is_sound(plain):
            _check_plain(plain)
        # In JSON, text would pass for base64 and bytes for text.
        converted = msgspec.convert(
            plain, self.annotation, builtin_types=(bytes, bytearray), str_keys=True, dec_hook=_from_plain
        )
        _check_fields_kept(plain, _builtins(converted))
