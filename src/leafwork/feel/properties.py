"""What `value.name` means for each type. Only these tables are consulted, never Python's attributes."""

from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import TypeAlias

from leafwork.feel.iso8601 import seconds_of, zone_name
from leafwork.feel.limits import spend_on
from leafwork.feel.values import DECIMAL128, Range, Value, YearsMonths

Properties: TypeAlias = dict[str, Callable[[Value], Value]]


def _part(total: Decimal | int, unit: int, wrap: int) -> Decimal:
    return DECIMAL128.divide_int(DECIMAL128.remainder(total, wrap), unit)


_DATE: Properties = {
    "year": lambda day: Decimal(day.year),
    "month": lambda day: Decimal(day.month),
    "day": lambda day: Decimal(day.day),
    "weekday": lambda day: Decimal(day.isoweekday()),
}
_TIME: Properties = {
    "hour": lambda clock: Decimal(clock.hour),
    "minute": lambda clock: Decimal(clock.minute),
    "second": lambda clock: Decimal(clock.second),
    "time offset": lambda clock: clock.utcoffset(),
    "timezone": lambda clock: clock.tzinfo and zone_name(clock.tzinfo),
}
_PROPERTIES: dict[type, Properties] = {
    date: _DATE,
    time: _TIME,
    datetime: _DATE | _TIME,
    timedelta: {
        "days": lambda duration: DECIMAL128.divide_int(seconds_of(duration), 86400),
        "hours": lambda duration: _part(seconds_of(duration), 3600, 86400),
        "minutes": lambda duration: _part(seconds_of(duration), 60, 3600),
        "seconds": lambda duration: _part(seconds_of(duration), 1, 60),
    },
    YearsMonths: {
        "years": lambda duration: Decimal(abs(duration.months) // 12).copy_sign(duration.months),
        "months": lambda duration: Decimal(abs(duration.months) % 12).copy_sign(duration.months),
    },
    Range: {
        "start": lambda span: span.start,
        "end": lambda span: span.end,
        "start included": lambda span: span.start_included,
        "end included": lambda span: span.end_included,
    },
}


def member(value: Value, name: str) -> Value:
    if type(value) is dict:
        return value.get(name)
    if type(value) is list:
        spend_on(value)
        return [member(item, name) for item in value]
    read = _PROPERTIES.get(type(value), {}).get(name)
    return read(value) if read else None
