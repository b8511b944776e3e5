"""JSON that no annotation describes: what may come in from outside, and how it keeps every digit.

store/enqueue/public_values.sql has the same rules for callers who have only SQL.
"""

import gc
import json
from collections import Counter
from collections.abc import Iterator
from decimal import Decimal, InvalidOperation
from typing import Any

import msgspec

from leafwork.errors import InvalidValue
from leafwork.jobs.bounds import MAX_EXPONENT, MAX_NUMBER_LENGTH, MAX_VALUE_BYTES, MAX_VALUE_DEPTH

_OUT_OF_RANGE = (
    f"a number is limited to {MAX_NUMBER_LENGTH} characters and an exponent of {MAX_EXPONENT} either way. "
    "Send it as text"
)


class _Number(str):
    """A number as it was written."""


class _Fields(list[tuple[str, Any]]):
    """An object as it was written, with any repeated keys."""


def is_in_range(number: str) -> bool:
    try:
        return len(number) <= MAX_NUMBER_LENGTH and abs(Decimal(number).adjusted()) <= MAX_EXPONENT
    except InvalidOperation:
        return False


def _check_range(number: str) -> None:
    if (len(number) > MAX_NUMBER_LENGTH or "e" in number or "E" in number) and not is_in_range(number):
        raise ValueError(_OUT_OF_RANGE)


_decode_checking = msgspec.json.Decoder(float_hook=_check_range).decode
_decode_verbatim = msgspec.json.Decoder(float_hook=msgspec.Raw).decode
_decode_structure = msgspec.json.Decoder(float_hook=len).decode
_encode = msgspec.json.Encoder().encode


def check_document(data: bytes, what: str) -> None:
    """Refuses, with its place, whatever some reader of JSON could not read or would read differently."""
    problem = None
    try:
        # A repeated key is dropped in decoding, and its colon with it. An escaped colon could hide that.
        colons = _encode(_decode_checking(data)).count(b":")
        if colons == data.count(b":") and b"\\u003a" not in data and b"\\u003A" not in data:
            return
    except (ValueError, RecursionError) as error:
        problem = f"{what} is not JSON: {error}"
    try:
        written = json.loads(
            data.decode(),
            object_pairs_hook=_Fields,
            parse_int=_Number,
            parse_float=_Number,
            parse_constant=float,
        )
        problem = next(_problems(written, "$"), problem)
    except RecursionError:
        problem = f"{what} is nested too deeply. A tree and a value may each have {MAX_VALUE_DEPTH} levels."
    except ValueError as error:
        problem = problem or f"{what} is not JSON: {error}"
    if problem:
        raise InvalidValue(problem)


def _problems(value: object, place: str) -> Iterator[str]:
    if isinstance(value, _Fields):
        for key, times in Counter(key for key, _ in value).items():
            yield from _problems(key, place)
            if times > 1:
                yield f"the key {key!r:.80} is given twice, and readers differ on which counts - at `{place}`"
        for key, item in value:
            yield from _problems(item, f"{place}.{key[:80]}")
    elif isinstance(value, list):
        for position, item in enumerate(value):
            yield from _problems(item, f"{place}[{position}]")
    elif isinstance(value, float):
        yield f"JSON has no {value} - at `{place}`"
    elif isinstance(value, _Number):
        if not is_in_range(value):
            yield f"{_OUT_OF_RANGE} - at `{place}`"
    elif isinstance(value, str) and value.encode(errors="ignore").decode() != value:
        yield f"text may not hold a lone surrogate, as {value!r:.80} does - at `{place}`"


def read_document(data: bytes, what: str) -> Any:
    """A number with a fraction or an exponent stays Raw, so that `encode_verbatim` writes it as it came."""
    check_document(data, what)
    return _decode_verbatim(data)


def encode_verbatim(value: object, what: str) -> bytes:
    """A part of a checked document as one job's arguments or result."""
    data = _encode(value)
    check_length(data, what)
    check_depth(value, data, what)
    return data


def check_length(data: bytes, what: str) -> None:
    if len(data) > MAX_VALUE_BYTES:
        raise InvalidValue(
            f"{what}: {len(data):,} bytes of JSON are past the limit of {MAX_VALUE_BYTES >> 20} MiB. "
            "Store the data elsewhere and pass a reference."
        )


def check_depth(value: object, data: bytes, what: str) -> None:
    """`data` is the value as JSON."""
    if is_too_deep(data, value):
        raise InvalidValue(f"{what}: nested deeper than the limit of {MAX_VALUE_DEPTH} levels")


def is_too_deep(data: bytes, decoded: object = None) -> bool:
    """A caller that has the JSON as lists and dicts passes them as `decoded`, which saves decoding it."""
    if len(data) <= 2 * MAX_VALUE_DEPTH or data.count(b"[") + data.count(b"{") <= MAX_VALUE_DEPTH:
        return False
    level = [_decode_structure(data) if decoded is None else decoded]
    # The garbage collector is the quickest to list what lists and dicts hold.
    return all(level := gc.get_referents(*level) for _ in range(MAX_VALUE_DEPTH + 1))


def exact_number(text: str) -> float | Decimal:
    """A float if that prints as the same number, and otherwise a Decimal."""
    rounded = float(text)
    try:
        return rounded if repr(rounded) == text or Decimal(repr(rounded)) == Decimal(text) else Decimal(text)
    except InvalidOperation:  # an exponent of 19 digits or more
        return rounded


def _integer(text: str) -> int | Decimal:
    return int(text) if len(text) <= MAX_NUMBER_LENGTH else Decimal(text)


_decode_plain = msgspec.json.Decoder(float_hook=exact_number).decode


def plain_value(data: str | bytes | msgspec.Raw) -> Any:
    """Stored JSON in JSON's own types, but with a Decimal for a number that a float would round."""
    try:
        return _decode_plain(data)
    except msgspec.ValidationError:  # 0.1.0 stored integers of any length from SQL
        text = data if isinstance(data, str) else bytes(data)
        return json.loads(text, parse_float=exact_number, parse_int=_integer)
