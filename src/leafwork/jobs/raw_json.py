"""JSON that no annotation describes. It is kept as its sender wrote it, so that no number is rounded."""

from decimal import Decimal
from typing import Any

import msgspec


def _fraction(text: str) -> float | Decimal:
    rounded = float(text)
    return rounded if repr(rounded) == text or Decimal(repr(rounded)) == Decimal(text) else Decimal(text)


_decode = msgspec.json.Decoder(float_hook=_fraction).decode


def plain_value(data: bytes | msgspec.Raw) -> Any:
    """JSON's own types, but a Decimal for a number that a float would round."""
    return _decode(data)
