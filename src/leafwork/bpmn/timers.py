"""When timers are due: dates, durations, repeating intervals and cron expressions."""

import re
from datetime import UTC, datetime, timedelta

import msgspec
from cronsim import CronSim, CronSimError

from leafwork import feel

_EXAMPLES = {
    "timeDate": "a date and time with a zone, such as 2030-01-31T09:00:00Z",
    "timeDuration": "a duration such as PT15M or P7D",
    "timeCycle": "a cycle such as R3/PT1H, or a cron expression such as 0 0 9 * * MON-FRI",
}
_REPEATING = re.compile(r"R([0-9]{0,9})/(?:(.+)/)?(P[^/]+)")
_DURATION = re.compile(r"(-?)P((?:[0-9]+Y)?(?:[0-9]+M)?)(?:([0-9]+)W)?([0-9]+D)?(T.+)?")
_MACROS = {
    "@yearly": "0 0 0 1 1 *",
    "@monthly": "0 0 0 1 * *",
    "@weekly": "0 0 0 * * 0",
    "@daily": "0 0 0 * * *",
    "@hourly": "0 0 * * * *",
}


class Timer(msgspec.Struct, frozen=True):
    """It is stored, like the structs of state.py."""

    due: datetime
    every: str | None = None  # a duration or a cron expression
    left: int | None = 0  # firings after this one; None for no end


def first(form: str, value: object, now: datetime) -> Timer | None:
    """None for a cycle that never fires. Raises ValueError for a value that is no time of this form."""
    text = value.strip() if isinstance(value, str) else str(feel.to_plain(value))
    try:
        if form == "timeDate":
            return Timer(moment(text))
        return Timer(_after(now, text)) if form == "timeDuration" else _cycle(text, now)
    except (ValueError, OverflowError, CronSimError, StopIteration):
        raise ValueError(f"the timer needs {_EXAMPLES[form]}, not {feel.to_json(value)[:100]}.") from None


def following(timer: Timer, now: datetime) -> Timer | None:
    """Firings that were missed while nothing ran are not made up for."""
    if not timer.every or timer.left == 0:
        return None
    left = timer.left and timer.left - 1
    try:
        if not timer.every.startswith("P"):
            return Timer(next(CronSim(timer.every, max(now, timer.due))), timer.every, left)
        due = _after(timer.due, timer.every)
        return Timer(due if due > now else _after(now, timer.every), timer.every, left)
    except (ValueError, OverflowError, StopIteration):  # the calendar has run out
        return None


def moment(text: str) -> datetime:
    # Java writes a zone as 09:00+01:00[Europe/Berlin], where the offset says it all.
    text = re.sub(r"\[[^\]]+\]$", "", text)
    value = feel.parse_temporal(text) if "@" in text else datetime.fromisoformat(text)
    if not isinstance(value, datetime) or value.utcoffset() is None:
        raise ValueError(text)
    return value.astimezone(UTC)


def _cycle(text: str, now: datetime) -> Timer | None:
    if not (found := _REPEATING.fullmatch(text)):
        cron = _MACROS.get(text, text).replace("?", "*")
        return Timer(next(CronSim(cron, now)), cron, None)
    times, start, every = int(found[1]) if found[1] else None, found[2], found[3]
    if (due := _after(now, every)) <= now:
        raise ValueError(text)
    return None if times == 0 else Timer(moment(start) if start else due, every, times and times - 1)


def _after(start: datetime, duration: str) -> datetime:
    """FEEL has no duration with both months and days, nor with weeks, so the parts are added in turn."""
    if not (found := _DURATION.fullmatch(duration)) or not any(found.groups()[1:]):
        raise ValueError(duration)
    sign, months, weeks, days, time = found.groups("")
    for part in months, weeks and f"{7 * int(weeks)}D", days + time:
        if part:
            length = feel.parse_duration(f"{sign}P{part}")
            if not isinstance(length, timedelta | feel.YearsMonths):
                raise ValueError(duration)
            start = start + length
    return start
