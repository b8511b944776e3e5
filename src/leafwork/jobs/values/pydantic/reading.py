"""Reads JSON through pydantic, without letting it drop an unknown field or round a Decimal."""

import re
from contextlib import suppress
from typing import Any

import msgspec
from pydantic import AliasPath, BaseModel, RootModel, TypeAdapter, ValidationError

from leafwork.jobs.raw_json import exact_number
from leafwork.jobs.values.classes import descendants, parts_of
from leafwork.jobs.values.pydantic.schemas import Survey
from leafwork.jobs.values.refusal import (
    UNKNOWN_FIELD,
    Refusal,
    call_at,
    key_step,
    refusal_of,
    refusal_of_hook,
)

_LONG_NUMBER = re.compile(rb"[\d.]{17}")
_TRAILING_ZERO = re.compile(rb"\.\d*0(?:[,}\]\s]|$)")


class Reader:
    def __init__(self, adapter: TypeAdapter[Any], survey: Survey, ignores_unknown: bool) -> None:
        self._validate_json = adapter.validator.validate_json
        self._has_decimals = "decimal" in survey.types
        # A number such as 1.0 is also how a float is written, so it is left alone if a field may be one.
        self._zeros = re.compile(r"\.\d+0$" if "float" in survey.types else r"\.\d*0$")
        self._ignores_unknown = ignores_unknown
        self._checks_unknown = not ignores_unknown and False in survey.states_extra
        # `extra=` overrides what every class says, but does not get past a model's own `__init__`.
        self._has_custom_init = survey.has_custom_init
        self._may_forbid = True not in survey.states_extra and not self._has_custom_init

    def read(self, raw: bytes | msgspec.Raw) -> Any:
        data = bytes(raw)
        try:
            if self._has_decimals:
                data = self._with_exact_decimals(data)
            return self._read_checked(data) if self._checks_unknown else self._validate(data)
        except ValidationError as error:
            first = error.errors(include_url=False, include_input=False)[0]
            path = "".join(map(key_step, first["loc"]))
            cause = first.get("ctx", {}).get("error")  # a validator's exception, or a parser's text
            refusal = Refusal(first["msg"], path=path)
            raise (refusal_of_hook(cause, refusal) if isinstance(cause, Exception) else refusal) from None
        except Exception as error:  # from a validator
            raise refusal_of_hook(error, refusal_of(error)) from error

    def _validate(self, data: bytes, extra: Any = None) -> Any:
        try:
            return self._validate_json(data, extra=extra, by_alias=True, by_name=True)
        except ValidationError:
            if not self._ignores_unknown:
                raise
        # Only now, since this also drops the unknown fields of a class that keeps them.
        return self._validate_json(data, extra="ignore", by_alias=True, by_name=True)

    def _read_checked(self, data: bytes) -> Any:
        if self._may_forbid:
            with suppress(ValidationError):
                return self._validate(data, "forbid")
        value = self._validate(data)
        _check_known(self._validate(data, "allow"), value, is_open=False)
        if self._has_custom_init:
            _check_keys(msgspec.json.decode(data), value, is_behind_init=False)
        return value

    def _with_exact_decimals(self, data: bytes) -> bytes:
        """pydantic reads a Decimal from a number by way of a float, and from text exactly."""
        # Only variables, whose unknown fields are ignored, have Decimals such as 19.90 written as numbers.
        has_zeros = self._ignores_unknown and _TRAILING_ZERO.search(data)
        if has_zeros and (changed := self._quoted(data, keeps_zeros=True)):
            return changed
        return (_LONG_NUMBER.search(data) and self._quoted(data, keeps_zeros=False)) or data

    def _quoted(self, data: bytes, keeps_zeros: bool) -> bytes | None:
        """With the numbers that a float would change as text. None if one is refused, or stays text."""
        quoted: set[str] = set()

        def number(text: str) -> Any:
            if isinstance(exact_number(text), float) and not (keeps_zeros and self._zeros.search(text)):
                return msgspec.Raw(text)
            quoted.add(text)
            return text

        changed = msgspec.json.encode(msgspec.json.Decoder(float_hook=number).decode(data))
        with suppress(ValidationError):
            parts = descendants(self._validate(changed)) if quoted else None
            if parts and quoted.isdisjoint(part for part in parts if isinstance(part, str)):
                return changed
        return None


def _check_known(everything: Any, kept: Any, is_open: bool) -> None:
    """`everything` was read with unknown fields allowed. A class with no settings has those of its owner."""
    if type(everything) is not type(kept) or isinstance(kept, set | frozenset):
        return
    is_model = isinstance(kept, BaseModel)
    settings = kept.model_config if is_model else getattr(kept, "__pydantic_config__", None)
    if settings is not None:
        is_open = bool(settings.get("extra"))
    known = parts_of(kept)
    for key, part in parts_of(everything).items():
        if key in known:
            call_at(key, _check_known, part, known[key], is_open)
        elif not is_open and not _is_written_by(kept, key, part):
            raise _unknown(key)


def _check_keys(plain: Any, kept: Any, is_behind_init: bool) -> None:
    """Looks for unknown fields in the JSON itself, for the models at or below a custom `__init__`."""
    if isinstance(kept, RootModel):
        return _check_keys(plain, kept.root, is_behind_init)
    if not isinstance(plain, dict | list):
        return None
    given, known = parts_of(plain), parts_of(kept)
    if isinstance(kept, BaseModel) and isinstance(plain, dict):
        is_behind_init |= kept.__pydantic_custom_init__
        for name, field in type(kept).__pydantic_fields__.items():
            alias = field.validation_alias
            for choice in getattr(alias, "choices", [alias]):
                is_path = isinstance(choice, AliasPath)
                known |= {choice.path[0]: None} if is_path else {choice: known.get(name)}
        if is_behind_init and not kept.model_config.get("extra"):
            for key in given.keys() - known.keys():
                if not _is_written_by(kept, key, given[key]):
                    raise _unknown(key)
    for key in given.keys() & known.keys():
        call_at(key, _check_keys, given[key], known[key], is_behind_init)
    return None


def _unknown(key: object) -> Refusal:
    return Refusal(f"Object contains unknown field `{key!s:.80}`", UNKNOWN_FIELD)


def _is_written_by(model: Any, key: str, part: Any) -> bool:
    """A model may write more than it reads, such as a computed field, which is not lost if it is equal."""
    if not isinstance(model, BaseModel):
        return False
    written = model.model_dump(mode="json", by_alias=True, warnings=False)
    return isinstance(written, dict) and key in written and written[key] == part
