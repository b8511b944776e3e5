"""A tree that is to be enqueued at the times of a cron expression."""

import difflib
import zoneinfo
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import chain, islice, takewhile
from typing import Any, Literal, NamedTuple

from leafwork.errors import ConfigurationError
from leafwork.jobs import cron_expression, cron_times
from leafwork.jobs.forest import Forest
from leafwork.jobs.names import checked_name
from leafwork.jobs.options import one_of
from leafwork.jobs.trees import Tree

Overlap = Literal["skip", "allow", "cancel"]
CatchUp = Literal["once", "all", "none"]
Pause = tuple[datetime, datetime | None]  # from, and until just before; None while it lasts
FormerTimes = tuple[str, str, datetime]  # an expression, its zone, and when it was replaced

CATCH_UP_BATCH = 1000
ON_TIME = timedelta(minutes=1)


class Due(NamedTuple):
    runs: list[datetime]
    next_at: datetime
    missed_since: datetime | None = None  # the first of the times that `catch_up` leaves out


def _checked_expression(text: object, zone: zoneinfo.ZoneInfo) -> cron_expression.CronExpression:
    try:
        if not isinstance(text, str):
            raise ValueError("it must be a string, such as '*/5 * * * *'.")
        expression = cron_expression.parse(text)
        if not any(cron_times.times_after(expression, zone, datetime.now(UTC))):
            raise ValueError("no such time ever comes.")
    except ValueError as error:
        raise ConfigurationError(f"the cron expression {text!r} is wrong: {error}") from None
    return expression


def _checked_zone(name: object) -> zoneinfo.ZoneInfo:
    with suppress(KeyError, ValueError, OSError):
        return zoneinfo.ZoneInfo(str(name))
    known = {zone.lower(): zone for zone in zoneinfo.available_timezones()}
    if (wanted := str(name).lower()) in known:
        return zoneinfo.ZoneInfo(known[wanted])
    # Only places are suggested: abbreviations and offsets that are spelt alike can be hours apart.
    places = [zone for zone in known if "/" in zone and not zone.startswith("etc/")]
    hint = "Name a place, such as 'Europe/Berlin', or 'UTC'."
    for guess in difflib.get_close_matches(wanted, places, n=1):
        hint = f"Did you mean {known[guess]!r}?"
    raise ConfigurationError(f"there is no time zone {name!r}. {hint}")


class Cron:
    def __init__(
        self, expression: str, tree: Tree[Any], name: str | None, tz: str, overlap: Overlap, catch_up: CatchUp
    ) -> None:
        self.zone = _checked_zone(tz)
        self.expression = _checked_expression(expression, self.zone)
        self.overlap: Overlap = one_of(overlap, "overlap", Overlap)
        self.catch_up: CatchUp = one_of(catch_up, "catch_up", CatchUp)
        if catch_up == "all" and overlap != "allow":
            raise ConfigurationError(
                'catch_up="all" starts the missed runs together, so it needs overlap="allow". '
                "To run them one at a time, give the job a group."
            )
        self.forest = Forest()
        self.forest.add((tree,))
        self.name = checked_name(tree.job.type if name is None else name, "a schedule's name")

    def times_after(self, moment: datetime) -> Iterator[datetime]:
        return cron_times.times_after(self.expression, self.zone, moment)

    def due(
        self, first: datetime, now: datetime, pauses: Sequence[Pause] = (), former: Sequence[FormerTimes] = ()
    ) -> Due:
        """What to start now, given the first time that has not been dealt with. The lists are in order."""
        after = partial(self._times_in_force, former)
        periods = list(_unpaused(after, first, now, pauses))
        next_at = next(after(now))
        if not periods:
            return Due([], next_at)
        if self.catch_up == "all":
            owed = chain.from_iterable(_until(end, chain([start], after(start))) for start, end in periods)
            runs = list(islice(owed, CATCH_UP_BATCH))
            return Due(runs, next(owed, next_at))
        earliest, latest = periods[0][0], cron_times.latest(after, *periods[-1])
        if self.catch_up == "none" and now - latest > ON_TIME:
            return Due([], next_at, earliest)
        return Due([latest], next_at, earliest if earliest < latest else None)

    def _times_in_force(self, former: Sequence[FormerTimes], moment: datetime) -> Iterator[datetime]:
        """The times of each replaced expression up to its replacement, and then those of this one."""
        for text, tz, until in former:
            # An earlier release may have stored an expression or a zone that this one cannot read.
            with suppress(ValueError, KeyError):
                expression = cron_expression.parse(text, spring=True)
                yield from _until(until, cron_times.times_after(expression, zoneinfo.ZoneInfo(tz), moment))
            moment = max(moment, until)
        yield from self.times_after(moment)


def _until(last: datetime, times: Iterator[datetime]) -> Iterator[datetime]:
    return takewhile(lambda time: time <= last, times)


def _unpaused(
    after: cron_times.TimesAfter, first: datetime, now: datetime, pauses: Sequence[Pause]
) -> Iterator[tuple[datetime, datetime]]:
    """The first time and the last moment of each period between pauses in which a run fell due."""
    for start, end in pauses:
        if first <= (until := min(now, start - timedelta.resolution)):
            yield first, until
        if end is None:
            return
        if first < end:
            first = next(after(end - timedelta.resolution))
    if first <= now:
        yield first, now
