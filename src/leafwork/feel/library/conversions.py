"""To and from strings."""

import base64
import re
from decimal import Decimal

from leafwork.feel import serial
from leafwork.feel.library.signatures import Topic
from leafwork.feel.values import Value

topic = Topic()

_NUMBER = re.compile(r"[+-]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d+)?", re.ASCII)


@topic("string")
def string(from_: Value) -> str | None:
    return None if from_ is None else serial.to_text(from_)


@topic("number")
def number(from_: str, grouping_separator: str | None = None, decimal_separator: str | None = None) -> Value:
    if grouping_separator not in (None, " ", ",", ".") or decimal_separator not in (None, ",", "."):
        return None
    if grouping_separator and grouping_separator == decimal_separator:
        return None
    digits = from_.replace(grouping_separator or "", "").replace(decimal_separator or ".", ".")
    return +Decimal(digits) if _NUMBER.fullmatch(digits) else None


@topic("to json")
def to_json(value: Value) -> str:
    return serial.to_json(value)


@topic("from json")
def from_json(value: str) -> Value:
    return serial.from_json(value)


@topic("to base64")
def to_base64(value: str) -> str:
    return base64.b64encode(value.encode()).decode()


@topic("from base64")
def from_base64(value: str) -> str:
    return base64.b64decode(value, validate=True).decode()
