"""What a few jobs need between their claim and their start."""

import asyncio
import logging
import time
from contextlib import suppress

from leafwork.store import claims
from leafwork.store.link import Link
from leafwork.store.operation import Plan
from leafwork.worker import family
from leafwork.worker.process import Assignment, WorkerProcess
from leafwork.worker.run import Run

log = logging.getLogger("leafwork")

ISOLATED = 2  # strikes; workers.sql has the scale
HEAD_START = 10.0


def loading(run: Run) -> Plan[None]:
    """Fetches the arguments and children that were too large to come with the claim."""
    job = run.job
    if job.lacks_args(run.task.signature.names):
        job.args = yield claims.load_args(job.id, run.task.signature.names)
    while job.family and family.is_incomplete(job, run.task):
        page = yield claims.load_children(job.id, job.family.children[-1].id if job.family.children else 0)
        job.family.children += page.children
        job.family.more = page.more


class Preparation:
    """`assignment` is this process's own, if it has a supervisor. Without one, no job can be isolated."""

    def __init__(self, link: Link, assignment: Assignment | None) -> None:
        self._link = link
        self._assignment = assignment if assignment and not assignment.alone else None
        self._turn = asyncio.Lock()
        self._latest: tuple[asyncio.Event, float] | None = None  # the last process's end and start
        self._processes: set[WorkerProcess] = set()
        self._stopping = False

    def isolates(self, run: Run) -> bool:
        return self._assignment is not None and run.job.strikes >= ISOLATED

    async def prepare(self, run: Run) -> bool:
        """Returns whether the run is still to be run here."""
        if self._assignment and self.isolates(run):
            await self._run_alone(run, self._assignment)
            return False
        for each in run.members or (run,):
            await self._link.follow(loading(each))
            if each.job.strikes and self._assignment:
                await self._link.persist(claims.strike(each.lease, each.id))
        return True

    def stop(self) -> None:
        self._stopping = True
        for process in self._processes:
            process.stop()

    async def _run_alone(self, run: Run, assignment: Assignment) -> None:
        # One at a time, since a job that exhausts the machine's memory would take the others with it. A long
        # one that has got past its start does not hold up the next.
        async with self._turn:
            if self._latest:
                ended, started_at = self._latest
                with suppress(TimeoutError):
                    await asyncio.wait_for(ended.wait(), started_at + HEAD_START - time.monotonic())
            if self._stopping or run.halted:
                return
            log.warning(
                "job %s (%s) was running when a process was lost, so it runs in one of its own",
                run.id,
                run.type,
            )
            self._processes.add(process := WorkerProcess(assignment.for_one(run.lease, run.id), self._link))
            self._latest = (ended := asyncio.Event()), process.started_at
        try:
            await process.supervise()
        finally:
            self._processes.remove(process)
            ended.set()
        if not process.served:
            await asyncio.sleep(1)  # it could not even start, and the job is about to be claimed again
