"""Writes a value in JSON's own types, for readers that have no others, as a process has for its variables."""

from collections import deque
from collections.abc import Set
from decimal import Decimal
from enum import Enum
from functools import lru_cache
from typing import Any

import msgspec

from leafwork.jobs.limits import MAX_EXPONENT, MAX_NUMBER_LENGTH
from leafwork.jobs.values.base import convert_each, encode
from leafwork.jobs.values.classes import field_names, is_pydantic
from leafwork.jobs.values.refusal import Refusal, Work, unwritable
from leafwork.jobs.values.scalars import SCALAR_TYPES, TEXT_TYPES, Scalar
from leafwork.jobs.values.untyped import Untyped

_SCALARS = [Scalar(cls) for cls in SCALAR_TYPES]


class Loose(Untyped):
    """A date becomes text, a Decimal a number and a class an object. What would be lost is still refused."""

    def __init__(self, decimals_as_text: bool = False) -> None:
        self._decimals_as_text = decimals_as_text

    def _dump_key(self, key: Any) -> str:
        data = encode(Loose(decimals_as_text=True).dump(key))
        text: str = msgspec.json.decode(data) if data.startswith(b'"') else data.decode()
        return text

    def _dump_other(self, value: Any) -> Any:
        if isinstance(value, Work):
            raise unwritable(value)
        if isinstance(value, Enum):
            return self.dump(value.value)
        if isinstance(value, Decimal) and not self._decimals_as_text:
            return _number(value)
        if isinstance(value, tuple | Set | deque):
            return convert_each(self.dump, value)
        if is_pydantic(type(value)):
            return _pydantic_converter(value.__class__).dump_variable(value, self.dump)
        if (names := field_names(type(value))) is not None:
            return self._dump_record(value, names)
        for scalar in _SCALARS:
            if scalar.holds(value):
                return scalar.dump(value)
        if isinstance(value, TEXT_TYPES):
            return self.dump(str(value))
        raise unwritable(value)

    def _dump_record(self, value: Any, names: tuple[str, ...]) -> Any:
        keys = getattr(value, "__struct_encode_fields__", names)
        fields = {key: getattr(value, name, msgspec.UNSET) for key, name in zip(keys, names, strict=True)}
        config = getattr(value, "__struct_config__", None)
        if config and config.tag_field:
            fields = {config.tag_field: config.tag, **fields}
        written = self.dump({key: item for key, item in fields.items() if item is not msgspec.UNSET})
        return list(written.values()) if config and config.array_like else written


def _number(value: Decimal) -> msgspec.Raw:
    if not value.is_finite():
        raise Refusal("JSON has no Decimal that is not finite", "Use None in its place.")
    if len(text := str(value)) > MAX_NUMBER_LENGTH or abs(value.adjusted()) > MAX_EXPONENT:
        raise Refusal(
            f"a number is limited to {MAX_NUMBER_LENGTH} characters and an exponent of {MAX_EXPONENT}",
            "Send it as text.",
        )
    return msgspec.Raw(text)


@lru_cache(maxsize=1024)
def _pydantic_converter(cls: Any) -> Any:
    from leafwork.jobs.values.pydantic.converter import Pydantic

    return Pydantic(cls, for_variables=True)
