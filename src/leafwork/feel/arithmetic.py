"""The arithmetic operators, as tables from the operands' types to what is done with them."""

import operator
from collections.abc import Callable
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import TypeAlias

from leafwork.feel.comparison import since_epoch
from leafwork.feel.iso8601 import seconds_of
from leafwork.feel.limits import spend_on
from leafwork.feel.values import DECIMAL128, Value, YearsMonths

Operation: TypeAlias = Callable[[Value, Value], Value]
Table: TypeAlias = dict[tuple[type, type], Operation]


def duration_of(seconds: Decimal) -> timedelta:
    return timedelta(microseconds=int(DECIMAL128.scaleb(seconds, 6)))


def midnight(day: date) -> datetime:
    return datetime.combine(day, time(), UTC)


def minus(value: Value) -> Value:
    if type(value) is Decimal:
        return value.copy_negate() if value else value
    return multiply(value, Decimal(-1))


def _concatenate(left: str, right: str) -> str:
    spend_on(joined := left + right)
    return joined


def _later(moment: datetime, duration: timedelta) -> datetime:
    if moment.tzinfo is None:
        return moment + duration
    return (moment.astimezone(UTC) + duration).astimezone(moment.tzinfo)


def _later_time(clock: time, duration: timedelta) -> time:
    return (datetime.combine(date.min, clock) + duration % timedelta(days=1)).timetz()


def _elapsed(end: datetime | time, start: datetime | time) -> timedelta | None:
    return since_epoch(end) - since_epoch(start) if (end.tzinfo is None) == (start.tzinfo is None) else None


def _scalings(scale: Operation) -> Table:
    return {
        (Decimal, Decimal): scale,
        (timedelta, Decimal): lambda duration, by: duration_of(scale(seconds_of(duration), by)),
        (YearsMonths, Decimal): lambda duration, by: YearsMonths(int(scale(duration.months, by))),
    }


def _commutative(table: Table) -> Table:
    def flip(operation: Operation) -> Operation:
        return lambda left, right: operation(right, left)

    return {(right, left): flip(operation) for (left, right), operation in table.items()} | table


def _backwards(shift: Operation) -> Operation:
    return lambda value, duration: shift(value, -duration)


def _operator(table: Table) -> Operation:
    def apply(left: Value, right: Value) -> Value:
        operation = table.get((type(left), type(right)))
        try:
            return operation(left, right) if operation else None
        except (ArithmeticError, ValueError):
            return None

    return apply


def _power(base: Decimal, exponent: Decimal) -> Decimal | None:
    result = DECIMAL128.power(base, exponent) if exponent else Decimal(1)
    return result if result.is_finite() else None


_SHIFTS: Table = {
    (timedelta, timedelta): operator.add,
    (YearsMonths, YearsMonths): lambda left, right: YearsMonths(left.months + right.months),
    (datetime, timedelta): _later,
    (datetime, YearsMonths): operator.add,
    (date, timedelta): lambda day, duration: (midnight(day) + duration).date(),
    (date, YearsMonths): operator.add,
    (time, timedelta): _later_time,
}
_DIFFERENCES: Table = {
    (Decimal, Decimal): DECIMAL128.subtract,
    (date, date): operator.sub,
    (time, time): _elapsed,
    (datetime, datetime): _elapsed,
    (datetime, date): lambda moment, day: _elapsed(moment, midnight(day)),
    (date, datetime): lambda day, moment: _elapsed(midnight(day), moment),
}
_RATIOS: Table = {
    (timedelta, timedelta): lambda left, right: DECIMAL128.divide(seconds_of(left), seconds_of(right)),
    (YearsMonths, YearsMonths): lambda left, right: DECIMAL128.divide(left.months, right.months),
}

add = _operator(_commutative(_SHIFTS) | {(Decimal, Decimal): DECIMAL128.add, (str, str): _concatenate})
multiply = _operator(_commutative(_scalings(DECIMAL128.multiply)))

OPERATORS: dict[str, Operation] = {
    "+": add,
    "-": _operator({types: _backwards(shift) for types, shift in _SHIFTS.items()} | _DIFFERENCES),
    "*": multiply,
    "/": _operator(_scalings(DECIMAL128.divide) | _RATIOS),
    "**": _operator({(Decimal, Decimal): _power}),
}
