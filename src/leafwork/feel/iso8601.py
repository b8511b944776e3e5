"""Dates, times and durations as text: ISO 8601 as XML Schema narrows it, plus a zone's name."""

import re
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from decimal import Decimal
from functools import lru_cache
from typing import TypeAlias
from zoneinfo import ZoneInfo

from leafwork.feel.values import YearsMonths

Temporal: TypeAlias = date | time | datetime | timedelta | YearsMonths

_DATE = re.compile(r"\d{4}-\d\d-\d\d", re.ASCII)
_TIME = re.compile(
    r"(?P<clock>\d\d:\d\d(?::\d\d(?:\.\d+)?)?)"
    r"(?:@(?P<zone>[\w/+-]+)|(?P<offset>[Zz]|[+-](?:0\d|1[0-8]):[0-5]\d(?::[0-5]\d)?)(?:\[(?P<java>[\w/+-]+)\])?)?",
    re.ASCII,
)
_MONTHS = re.compile(r"(-?)P(?=.)(?:(\d{1,9})Y)?(?:(\d{1,11})M)?", re.ASCII)
_DAYS = re.compile(
    r"(-?)P(?=.)(?:(\d+)W)?(?:(\d+)D)?(?:T(?=.)(?:(\d+)H)?(?:(\d+)M)?(?:(\d+)(?:\.(\d*))?S)?)?", re.ASCII
)


@lru_cache(maxsize=4096)
def parse_temporal(text: str) -> Temporal | None:
    """The date, time, date and time or duration that a text spells, or None."""
    day, separator, clock = text.partition("T")
    try:
        if "P" in text[:2]:
            return _duration(text)
        if not _DATE.fullmatch(day):
            return _time(text)
        return _date_and_time(date.fromisoformat(day), clock) if separator else date.fromisoformat(day)
    except (ValueError, OverflowError):
        return None


def parse_duration(text: str) -> timedelta | YearsMonths | None:
    """The duration that a text such as `PT5M` or `P1Y` spells, or None."""
    value = parse_temporal(text)
    return value if isinstance(value, timedelta | YearsMonths) else None


def parse_zone(name: str) -> tzinfo:
    if name[:1] in "+-" or name == "Z":
        return time.fromisoformat(f"00:00{name}").tzinfo or UTC
    try:
        return ZoneInfo(name)
    except (KeyError, OSError) as error:
        raise ValueError(name) from error


def _time(text: str) -> time:
    match = _TIME.fullmatch(text)
    if not match:
        raise ValueError(text)
    zone = match["zone"] or match["java"] or (match["offset"] or "").upper()
    clock = time() if match["clock"] == "24:00:00" else time.fromisoformat(match["clock"])
    return clock.replace(tzinfo=parse_zone(zone)) if zone else clock


def _date_and_time(day: date, clock: str) -> datetime:
    zone = _time(clock).tzinfo
    # Before a zone in brackets, the offset says which moment is meant, as in an hour that occurs twice.
    moment = datetime.combine(day, _time(clock.partition("[")[0])) + timedelta(days=clock.startswith("24"))
    return moment.astimezone(zone) if "[" in clock else moment


def _duration(text: str) -> timedelta | YearsMonths | None:
    duration: timedelta | YearsMonths
    if match := _MONTHS.fullmatch(text):
        duration = YearsMonths(int(match[2] or 0) * 12 + int(match[3] or 0))
    elif match := _DAYS.fullmatch(text):
        weeks, days, hours, minutes, seconds = (int(part or 0) for part in match.groups()[1:6])
        microseconds = int((match[7] or "").ljust(6, "0")[:6])
        duration = timedelta(days, seconds, microseconds, minutes=minutes, hours=hours, weeks=weeks)
    else:
        return None
    return -duration if match[1] else duration


def format_temporal(value: Temporal) -> str:
    match value:
        case datetime():
            return f"{value.date().isoformat()}T{format_temporal(value.timetz())}"
        case date():
            return value.isoformat()
        case time():
            return f"{value:%H:%M:%S}{_fraction(value.microsecond)}{_zone_suffix(value.tzinfo)}"
        case timedelta():
            return _format_days(value)
        case YearsMonths(total):
            years, months = divmod(abs(total), 12)
            return f"{'-' * (total < 0)}P{_units(Y=years, M=months) or '0M'}"


def format_with_offset(moment: datetime) -> str:
    """As Camunda writes JSON: the offset, which any reader understands, and then any zone's name."""
    offset, zone = moment.utcoffset(), moment.tzinfo
    text = format_temporal(moment if offset is None else moment.replace(tzinfo=timezone(offset)))
    return f"{text}[{zone.key}]" if isinstance(zone, ZoneInfo) and zone.key else text


def zone_name(zone: tzinfo) -> str:
    if isinstance(zone, timezone):
        return time(tzinfo=zone).isoformat().removeprefix("00:00:00") if zone.utcoffset(None) else "Z"
    return str(zone)


def seconds_of(duration: timedelta) -> Decimal:
    return Decimal(f"{duration // timedelta.resolution}e-6")


def _zone_suffix(zone: tzinfo | None) -> str:
    if zone is None:
        return ""
    return zone_name(zone) if isinstance(zone, timezone) else f"@{zone}"


def _format_days(duration: timedelta) -> str:
    size = abs(duration)
    clock = _units(H=size.seconds // 3600, M=size.seconds // 60 % 60)
    if size.seconds % 60 or size.microseconds or not size:
        clock += f"{size.seconds % 60}{_fraction(size.microseconds)}S"
    return f"{'-' * (duration.days < 0)}P{_units(D=size.days)}{clock and 'T'}{clock}"


def _units(**amounts: int) -> str:
    return "".join(f"{amount}{unit}" for unit, amount in amounts.items() if amount)


def _fraction(microseconds: int) -> str:
    return f".{microseconds:06}".rstrip("0") if microseconds else ""
