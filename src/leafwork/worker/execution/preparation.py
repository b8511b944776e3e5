"""What a few jobs need between their claim and their start."""

import asyncio
import logging

from leafwork.store.connections.reconnecting import ReconnectingConnection
from leafwork.store.operation import Plan
from leafwork.store.processes.elements import lacks_args
from leafwork.store.workers import claims
from leafwork.worker.execution import child_results
from leafwork.worker.execution.run import Run, StopReason
from leafwork.worker.supervision.process import ProcessConfig, WorkerProcess

log = logging.getLogger("leafwork")

ISOLATED = 2  # crash_count; workers/registry.sql has the scale
HEAD_START = 10.0


def loading(run: Run) -> Plan[None]:
    """Fetches the arguments and children that were too large to come with the claim."""
    job = run.job
    if lacks_args(job, run.task.signature.names):
        job.args = yield claims.load_args(job.id, run.task.signature.names)
    if child_results.is_incomplete(job, run.task):
        yield from claims.load_family(job)


class Preparation:
    """`assignment` is this process's own, if it has a supervisor. Without one, no job can be isolated."""

    def __init__(self, link: ReconnectingConnection, assignment: ProcessConfig | None) -> None:
        self._link = link
        self._assignment = assignment if assignment and not assignment.alone else None
        self._turn = asyncio.Lock()
        self._suspects: list[Run] = []
        self._processes: set[WorkerProcess] = set()
        self._stopping = False

    def isolates(self, run: Run) -> bool:
        return self._assignment is not None and run.job.crash_count >= ISOLATED

    async def prepare(self, run: Run) -> bool:
        """Returns whether the run is still to be run here."""
        if self._assignment and self.isolates(run):
            await self._run_alone(run, self._assignment)
            return False
        if run.waited:
            paused = await self._link.run_with_retry(claims.paused([each.id for each in run.members]))
            for each in run.members:
                if each.id in paused:
                    each.halt(StopReason.REVOKED, 0)
        for each in run.members or (run,):
            await self._link.follow(loading(each))
            if each.job.crash_count and self._assignment:
                await self._link.run_with_retry(claims.strike(each.lease, each.id))
        return True

    def stop(self) -> None:
        self._stopping = True
        for process in self._processes:
            process.stop()

    async def _run_alone(self, run: Run, assignment: ProcessConfig) -> None:
        """One process takes the suspects that are waiting, one after another. Whichever of them it has not
        taken when it ends, or when its head start is up, go back to be claimed again."""
        self._suspects.append(run)
        await asyncio.sleep(0)  # for the others of its claim
        # One starts at a time, since a job that exhausts the machine's memory takes others with it.
        async with self._turn:
            if self._stopping or run not in self._suspects:
                return
            suspects, self._suspects = self._suspects, []
            ids = ", ".join(str(suspect.id) for suspect in suspects)
            log.warning("a process was lost while these jobs ran, so each now runs alone: %s", ids)
            process = WorkerProcess(assignment.for_suspects([(s.lease, s.id) for s in suspects]), self._link)
            self._processes.add(process)
            ending = asyncio.create_task(process.supervise())
            await asyncio.wait([ending], timeout=HEAD_START)
            if ending.done() and not process.served:
                await asyncio.sleep(1)  # it could not even start, and its jobs are about to be claimed again
        try:
            await ending
        finally:
            self._processes.remove(process)
