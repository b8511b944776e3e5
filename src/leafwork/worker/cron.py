"""The duty of starting the runs of an app's schedules. Only the database's clock counts."""

import logging
from collections.abc import Iterable

from leafwork.jobs.cron import Cron
from leafwork.store import schedules
from leafwork.store.link import Link

log = logging.getLogger("leafwork")

LOOK_EVERY = 1.0


class Timekeeper:
    def __init__(self, crons: Iterable[Cron]) -> None:
        self.crons = {schedules.digest(cron): cron for cron in crons}
        self._declared: set[str] = set()

    async def tick(self, link: Link) -> float:
        """Returns the seconds until the next tick."""
        timetable = await link.run(schedules.read())
        now, stored = timetable.now, {schedule.name: schedule for schedule in timetable.schedules}
        pause = LOOK_EVERY
        for digest, cron in self.crons.items():
            schedule = stored.get(cron.name)
            if schedule is None or schedule.digest != digest:
                # Another release's definition is challenged once, and after that only when it has no worker.
                if digest not in self._declared or not (schedule and schedule.active):
                    await link.run(schedules.declare(cron, next(cron.times_after(now))))
                    pause = 0.05
            elif schedule.next_at <= now:
                for reason in await link.run(schedules.advance(schedule, *cron.runs(schedule.next_at, now))):
                    log.info("a run of the schedule %r is left out: %s", cron.name, reason)
                pause = 0
            else:
                pause = min(pause, (schedule.next_at - now).total_seconds())
            self._declared.add(digest)
        return pause
