"""Reads JSON through pydantic, without letting it drop an unknown field or round a Decimal."""

import dataclasses
import re
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from typing import Any

import msgspec
from pydantic import BaseModel, TypeAdapter, ValidationError

from leafwork.jobs.values.classes import attributes_of
from leafwork.jobs.values.pydantic.schemas import Survey
from leafwork.jobs.values.refusal import Refusal, key_step, refusal_of

_LONG_NUMBER = re.compile(rb"[\d.]{17}")
_WAY_OUT = 'Add the field to its class, or have the class ask for extra="ignore".'


class Reader:
    def __init__(self, adapter: TypeAdapter[Any], survey: Survey, ignores_unknown: bool) -> None:
        self._validate_json = adapter.validator.validate_json
        self._has_decimals = "decimal" in survey.types
        self._checks_unknown = not ignores_unknown and False in survey.states_extra
        self._may_forbid = True not in survey.states_extra  # `extra=` overrides what every class says

    def read(self, raw: bytes | msgspec.Raw) -> Any:
        data = bytes(raw)
        try:
            if self._has_decimals and _LONG_NUMBER.search(data):
                data = self._with_exact_decimals(data)
            return self._read_checked(data) if self._checks_unknown else self._validate(data)
        except ValidationError as error:
            first = error.errors(include_url=False, include_input=False)[0]
            path = "".join(f"[{step}]" if type(step) is int else key_step(step) for step in first["loc"])
            raise Refusal(first["msg"], path=path) from None
        except Exception as error:  # from a validator
            raise refusal_of(error) from error

    def _validate(self, data: bytes, extra: Any = None) -> Any:
        return self._validate_json(data, extra=extra, by_alias=True, by_name=True)

    def _read_checked(self, data: bytes) -> Any:
        if self._may_forbid:
            with suppress(ValidationError):
                return self._validate(data, "forbid")
        value = self._validate(data)
        _check_known(self._validate(data, "allow"), value, is_open=False)
        return value

    def _with_exact_decimals(self, data: bytes) -> bytes:
        """pydantic reads a Decimal from a number by way of a float, and from text exactly."""
        quoted: set[str] = set()

        def number(text: str) -> Any:
            if Decimal(repr(float(text))) == Decimal(text):
                return msgspec.Raw(text)
            quoted.add(text)
            return text

        changed = msgspec.json.encode(msgspec.json.Decoder(float_hook=number).decode(data))
        with suppress(ValidationError):
            if quoted and quoted.isdisjoint(_texts(self._validate(changed))):
                return changed
        return data


def parts_of(value: Any) -> dict[Any, Any]:
    """What it holds, by name, key or position."""
    if isinstance(value, BaseModel):
        return value.__dict__ | (value.__pydantic_extra__ or {})
    if isinstance(value, list | tuple | deque | set | frozenset):
        return dict(enumerate(value))
    if dataclasses.is_dataclass(value):
        return attributes_of(value)
    return value if isinstance(value, dict) else {}


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    for part in parts_of(value).values():
        yield from _texts(part)


def _check_known(everything: Any, kept: Any, is_open: bool) -> None:
    """`everything` was read with unknown fields allowed. A class with no settings has those of its owner."""
    if type(everything) is not type(kept) or isinstance(kept, set | frozenset):
        return
    settings = (
        kept.model_config if isinstance(kept, BaseModel) else getattr(kept, "__pydantic_config__", None)
    )
    if settings is not None:
        is_open = bool(settings.get("extra"))
    known = parts_of(kept)
    for key, part in parts_of(everything).items():
        if key in known:
            try:
                _check_known(part, known[key], is_open)
            except Refusal as refusal:
                raise refusal.at(f"[{key}]" if type(key) is int else key_step(key)) from None
        elif not is_open and not _is_written_by(kept, key, part):
            raise Refusal(f"Object contains unknown field `{key!s:.80}`", _WAY_OUT)


def _is_written_by(model: Any, key: str, part: Any) -> bool:
    """A model may write more than it reads, such as a computed field, which is not lost if it is equal."""
    if not isinstance(model, BaseModel):
        return False
    written = model.model_dump(mode="json", by_alias=True, warnings=False)
    return isinstance(written, dict) and key in written and written[key] == part
