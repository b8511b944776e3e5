"""The moments at which a cron expression matches the clocks of a time zone."""

import heapq
from bisect import bisect_left
from collections.abc import Callable, Iterator
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from itertools import groupby

from leafwork.jobs.cron_expression import CronExpression

SECOND = timedelta(seconds=1)

TimesAfter = Callable[[datetime], Iterator[datetime]]

# The rarest date, the 29th of February on a given weekday, can take forty years to come again.
_SEARCHED_DAYS = 41 * 366


def times_after(expression: CronExpression, zone: tzinfo, moment: datetime) -> Iterator[datetime]:
    """In order, and in UTC.

    A time that daylight saving skips comes at the end of the gap, and one that it repeats comes once. For an
    expression that follows real time, the first does not come and the second comes twice.
    """
    local = moment.astimezone(zone)
    # In a repeated hour, the clock is yet to show times that are earlier than the present one.
    repeated = local.replace(fold=1).astimezone(UTC) - local.replace(fold=0).astimezone(UTC)
    start = local.replace(tzinfo=None, fold=0) - repeated

    def one_pass(fold: int) -> Iterator[datetime]:
        for reading in _readings_from(expression, start):
            instant = reading.replace(tzinfo=zone, fold=fold).astimezone(UTC)
            if _reading(instant, zone) == reading:
                yield instant
            elif not expression.follows_real_time:
                yield _end_of_gap(reading, zone)

    times = heapq.merge(one_pass(0), one_pass(1)) if expression.follows_real_time else one_pass(0)
    return (each for each, _ in groupby(times) if each > moment)


def latest(after: TimesAfter, first: datetime, until: datetime) -> datetime:
    """The last of the times from `first`, which counts as one, up to and including `until`."""

    def is_past_the_last(seconds: int) -> bool:
        following = next(after(first + seconds * SECOND), None)
        return following is None or following > until

    if is_past_the_last(0):
        return first
    return first + bisect_left(range((until - first) // SECOND + 1), True, key=is_past_the_last) * SECOND


def _readings_from(expression: CronExpression, start: datetime) -> Iterator[datetime]:
    first_day = start.toordinal()
    days = map(date.fromordinal, range(first_day, min(first_day + _SEARCHED_DAYS, date.max.toordinal())))
    for day in filter(expression.matches, days):
        earliest = (start.hour, start.minute) if day == start.date() else (0, 0)
        for hour in expression.hours:
            for minute in expression.minutes if hour >= earliest[0] else ():
                for second in expression.seconds if (hour, minute) >= earliest else ():
                    yield datetime.combine(day, time(hour, minute, second))


def _reading(instant: datetime, zone: tzinfo) -> datetime:
    return instant.astimezone(zone).replace(tzinfo=None)


def _end_of_gap(skipped: datetime, zone: tzinfo) -> datetime:
    # Read with the offset from after the gap, a skipped time lies before it, and the other way round.
    before, after = (skipped.replace(tzinfo=zone, fold=fold).astimezone(UTC) for fold in (1, 0))
    seconds = range((after - before) // SECOND + 1)
    return before + bisect_left(seconds, skipped, key=lambda n: _reading(before + n * SECOND, zone)) * SECOND
