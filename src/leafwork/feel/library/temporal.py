"""Making dates, times and durations, and asking about the calendar."""

import calendar
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal

from leafwork.feel.iso8601 import parse_duration, parse_temporal, parse_zone
from leafwork.feel.library.signatures import Topic
from leafwork.feel.values import YearsMonths

topic = Topic()

# The calendar module's names follow the locale, and FEEL's do not.
_DAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_MONTHS = (
    *("January", "February", "March", "April", "May", "June"),
    *("July", "August", "September", "October", "November", "December"),
)


def _day(value: date) -> date:
    return date(value.year, value.month, value.day)


@topic("date")
def date_from(from_: str | date | datetime) -> date | None:
    if not isinstance(from_, str):
        return _day(from_)
    value = parse_temporal(from_)
    return value if type(value) is date else None


@topic("date")
def date_of(year: int, month: int, day: int) -> date:
    return date(year, month, day)


@topic("time")
def time_from(from_: str | time | date | datetime) -> time | None:
    match from_:
        case datetime():
            return from_.timetz()
        case date():
            return time(tzinfo=UTC)
        case str():
            value = parse_temporal(from_)
            return value if isinstance(value, time) else None
    return from_


@topic("time")
def time_of(hour: int, minute: int, second: Decimal, offset: timedelta | None = None) -> time:
    zone = None if offset is None else timezone(offset)
    return time(hour, minute, int(second), int(second % 1 * 1_000_000), zone)


@topic("date and time")
def moment_from(from_: str | date | datetime) -> datetime | None:
    value = parse_temporal(from_) if isinstance(from_, str) else from_
    if isinstance(value, datetime):
        return value
    return datetime.combine(value, time()) if isinstance(value, date) else None


@topic("date and time")
def moment_of(date: date | datetime, time: time) -> datetime:
    return datetime.combine(date, time)


@topic("date and time")
def moment_in_zone(date: datetime, timezone: str) -> datetime:
    zone = parse_zone(timezone)
    return date.astimezone(zone) if date.tzinfo else date.replace(tzinfo=zone)


@topic("duration")
def duration(from_: str) -> timedelta | YearsMonths | None:
    return parse_duration(from_)


@topic("years and months duration")
def months_between(from_: date | datetime, to: date | datetime) -> YearsMonths:
    months = (to.year - from_.year) * 12 + to.month - from_.month
    if months > 0 and to.day < from_.day:
        return YearsMonths(months - 1)
    return YearsMonths(months + 1 if months < 0 and to.day > from_.day else months)


@topic("now")
def now() -> datetime:
    return datetime.now(UTC)


@topic("today")
def today() -> date:
    return now().date()


@topic("day of year")
def day_of_year(date: date | datetime) -> int:
    return date.timetuple().tm_yday


@topic("day of week")
def day_of_week(date: date | datetime) -> str:
    return _DAYS[date.weekday()]


@topic("month of year")
def month_of_year(date: date | datetime) -> str:
    return _MONTHS[date.month - 1]


@topic("week of year")
def week_of_year(date: date | datetime) -> int:
    return date.isocalendar().week


@topic("last day of month")
def last_day_of_month(date: date | datetime) -> date:
    return _day(date).replace(day=calendar.monthrange(date.year, date.month)[1])
