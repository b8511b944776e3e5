"""Runs the jobs that are suspected of crashing their worker in a process of their own."""

import asyncio
import logging

from leafwork.store.connections.reconnecting import ReconnectingConnection
from leafwork.worker.execution.attempt import Attempt
from leafwork.worker.supervision.process import ProcessConfig, WorkerProcess

log = logging.getLogger("leafwork")

SUSPECT_CRASH_COUNT = 2  # store/workers/registry.sql says what each count means
HEAD_START = 10.0  # seconds to wait for one isolated process before starting another


class Isolation:
    """`config` is this process's own. Only a supervised one knows how to start another, and one that is
    isolated itself starts none."""

    def __init__(self, connection: ReconnectingConnection, config: ProcessConfig | None) -> None:
        self._connection, self._config = connection, config
        self.available = config is not None and not config.suspects
        self._start_lock = asyncio.Lock()
        self._waiting: list[Attempt] = []
        self._processes: set[WorkerProcess] = set()
        self._stopping = False

    def applies_to(self, attempt: Attempt) -> bool:
        return self.available and attempt.job.crash_count >= SUSPECT_CRASH_COUNT

    def stop(self) -> None:
        self._stopping = True
        for process in self._processes:
            process.stop()

    async def run(self, attempt: Attempt) -> None:
        """One process takes all the suspects that are waiting, one after another, by moving each to a lease
        of its own. Those that it has not taken when it ends, or after its head start, are released."""
        assert self._config
        self._waiting.append(attempt)
        await asyncio.sleep(0)  # lets the other suspects of the same claim join
        # One starts at a time, since a job that exhausts the machine's memory takes others with it.
        async with self._start_lock:
            if self._stopping or attempt not in self._waiting:
                return
            suspects, self._waiting = [(each.lease, each.job.id) for each in self._waiting], []
            ids = ", ".join(str(id) for _, id in suspects)
            log.warning("a process was lost while these jobs ran, so each now runs alone: %s", ids)
            process = WorkerProcess(self._config.for_suspects(suspects), self._connection)
            self._processes.add(process)
            ending = asyncio.create_task(process.supervise())
            await asyncio.wait([ending], timeout=HEAD_START)
            if ending.done() and not process.served:
                await asyncio.sleep(1)  # it could not even start, and its jobs are about to be claimed again
        try:
            await ending
        finally:
            self._processes.remove(process)
