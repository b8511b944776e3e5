"""A tree that is to be enqueued at the times of a cron expression."""

import difflib
import re
import zoneinfo
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import islice, takewhile
from typing import Any, Literal

from cronsim import CronSim, CronSimError

from leafwork.errors import ConfigurationError
from leafwork.jobs.forest import Forest
from leafwork.jobs.names import checked_name
from leafwork.jobs.options import one_of
from leafwork.jobs.trees import Tree

Overlap = Literal["skip", "allow", "cancel"]
CatchUp = Literal["once", "all", "none"]

MAX_CATCH_UP = 1000
ON_TIME = timedelta(minutes=1)

_ALIASES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@weekly": "0 0 * * SUN",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
}
_WORDS = "MON TUE WED THU FRI SAT SUN JAN FEB MAR APR MAY JUN JUL AUG SEP OCT NOV DEC".split()  # noqa: SIM905


def _problem(expression: str) -> str | None:
    try:
        next(CronSim(_ALIASES.get(expression, expression), datetime.now(UTC)))
    except CronSimError as error:
        return str(error).lower()
    except StopIteration:
        return "no such time ever comes"
    return None


def _closest(word: str, choices: Any) -> str:
    return str(difflib.get_close_matches(word, choices, n=1, cutoff=0)[0])


def _checked_expression(expression: object) -> str:
    text = " ".join(str(expression).split())
    if not (problem := _problem(text)):
        return _ALIASES.get(text, text)
    if " " not in text and text.lstrip("@").isalpha():
        guess = _closest(text, _ALIASES)
    else:
        spelt = re.sub(
            r"[A-Za-z]{3,}", lambda word: _closest(word[0][:3].upper(), _WORDS), text.replace("?", "*")
        )
        guess = " ".join([*spelt.split(), *"*" * 5][: min(max(len(spelt.split()), 5), 6)])
    hint = "" if _problem(guess) else f" Did you mean {guess!r}?"
    raise ConfigurationError(
        f"the cron expression {expression!r} is wrong: {problem}.{hint} "
        "The fields are minute (0-59), hour (0-23), day (1-31), month (1-12) and weekday (0-7 or MON-SUN)."
    )


def _checked_zone(name: object) -> zoneinfo.ZoneInfo:
    try:
        return zoneinfo.ZoneInfo(str(name))
    except (KeyError, ValueError, OSError):
        guess = _closest(str(name), zoneinfo.available_timezones() | {"UTC"})
        raise ConfigurationError(f"there is no time zone {name!r}. Did you mean {guess!r}?") from None


class Cron:
    def __init__(
        self, expression: str, tree: Tree[Any], name: str | None, tz: str, overlap: Overlap, catch_up: CatchUp
    ) -> None:
        self.expression = _checked_expression(expression)
        self.zone = _checked_zone(tz)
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
        """A time that daylight saving skips comes just after the gap, and one that it repeats comes once."""
        # In a repeated hour, cronsim may first offer a time of the hour's first pass.
        times = (time.astimezone(UTC) for time in CronSim(self.expression, moment.astimezone(self.zone)))
        return (time for time in times if time > moment)

    def runs(self, first: datetime, now: datetime) -> tuple[list[datetime], datetime]:
        """The runs to start now, given the first that is owed, and the time of the one after them."""
        if self.catch_up == "all":
            owed = [first, *islice(takewhile(lambda t: t <= now, self.times_after(first)), MAX_CATCH_UP - 1)]
            return owed, next(self.times_after(owed[-1]))
        back = CronSim(self.expression, (now + timedelta(seconds=1)).astimezone(self.zone), reverse=True)
        past = (time.astimezone(UTC) for time in back)
        latest = max(first, next((time for time in past if time <= now), first))
        missed = self.catch_up == "none" and now - latest > ON_TIME
        return [] if missed else [latest], next(self.times_after(now))
