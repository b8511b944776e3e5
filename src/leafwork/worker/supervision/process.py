"""One worker process, from the side of whoever started it."""

from __future__ import annotations

import asyncio
import dataclasses
import logging
import os
import signal
import subprocess
import tempfile
import time
import uuid
from contextlib import suppress

import msgspec

from leafwork.errors import LeafworkError
from leafwork.store.connections.reconnecting import ReconnectingConnection
from leafwork.store.workers import claims, registry
from leafwork.worker.execution.run import timeout_error
from leafwork.worker.logs import LogSettings
from leafwork.worker.settings import Settings
from leafwork.worker.supervision import watchdog

log = logging.getLogger("leafwork")

PATIENCE = 5.0  # with a handler that was told to stop
TICK = 0.05


class ProcessConfig(msgspec.Struct, frozen=True):
    """What a worker process is told. It comes on standard input, since the address may hold a password."""

    command: list[str]
    app: str
    url: str
    schema: str
    settings: Settings
    logging: LogSettings
    alone: list[tuple[int, int]] | None = None  # the leases and ids of the only jobs that it is to run
    id: uuid.UUID = uuid.UUID(int=0)
    board: int = -1
    lifeline: int = -1  # a pipe that closes when the starter dies

    def for_suspects(self, jobs: list[tuple[int, int]]) -> ProcessConfig:
        settings = dataclasses.replace(self.settings, concurrency=1, drain=True)
        return msgspec.structs.replace(self, settings=settings, alone=jobs)


class WorkerProcess:
    """Runs in a process group of its own, so that whatever its handlers started ends with it."""

    def __init__(self, assignment: ProcessConfig, link: ReconnectingConnection) -> None:
        self._link, self._settings, self._id = link, assignment.settings, uuid.uuid4()
        self._board = tempfile.TemporaryFile()  # noqa: SIM115 (closed by supervise)
        their_end, self._lifeline = os.pipe()
        told = msgspec.structs.replace(
            assignment, id=self._id, board=self._board.fileno(), lifeline=their_end
        )
        self._process = subprocess.Popen(
            assignment.command,
            stdin=subprocess.PIPE,
            pass_fds=(told.board, their_end),
            start_new_session=True,
        )
        os.close(their_end)
        assert self._process.stdin
        with suppress(BrokenPipeError), self._process.stdin as pipe:
            pipe.write(msgspec.json.encode(told))
        self.started_at = time.monotonic()
        self.served = False
        self._reading = watchdog.Reading()
        self._kill_at = float("inf")
        self._killed = False

    @property
    def healthy(self) -> bool:
        """Whether it serves, and has neither ended nor been stopped by a signal."""
        if not self.served or self._process.poll() is not None:
            return False
        return not self._frozen()

    @property
    def failed_to_start(self) -> bool:
        return not self.served and (self._process.returncode or 0) > 0

    def _frozen(self) -> bool:
        flags = os.WSTOPPED | os.WNOHANG | os.WNOWAIT
        with suppress(ChildProcessError, AttributeError):  # macOS has waitid only from Python 3.13 on
            return os.waitid(os.P_PID, self._process.pid, flags) is not None
        return False

    def stop(self) -> None:
        """Lets it wind down, within the grace period and a little more."""
        self._kill_at = min(self._kill_at, time.monotonic() + self._settings.grace + PATIENCE)
        self._process.terminate()

    def kill(self) -> None:
        self._killed = self._killed or self._process.poll() is None
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)

    async def supervise(self) -> bool:
        """Waits for its end and frees its jobs. Returns whether it ended by itself and in good order."""
        vouching = asyncio.create_task(self._vouch())
        try:
            while self._process.poll() is None:
                self._watch()
                await asyncio.sleep(TICK)
        finally:
            vouching.cancel()
            self.kill()
            code = self._process.wait()
            self._read()
            self._board.close()
            os.close(self._lifeline)
        with suppress(TimeoutError, LeafworkError):  # then the leases run out instead
            async with asyncio.timeout(2 if self._kill_at < float("inf") else self._settings.lease):
                return not await self._clear_up(code) and code == 0
        return False

    def _read(self) -> None:
        self._reading = watchdog.read(self._board.fileno())
        self.served = self._reading.ticked_at > 0

    def _watch(self) -> None:
        self._read()
        now = time.monotonic()
        stuck = [timed for timed in self._reading.timed if timed.deadline + PATIENCE < now]
        if not self._killed and (stuck or 0 < self._reading.give_up_at < now or self._kill_at < now):
            log.warning(
                "a handler in process %s did not stop when told to, so the process is ended",
                self._process.pid,
            )
            self.kill()

    async def _vouch(self) -> None:
        """Keeps the leases of a process that is too busy to, and notices a cancel that it is too busy to."""
        while True:
            await asyncio.sleep(min(self._settings.lease / 8, 1))
            if self.healthy and self._reading.ticked_at < time.monotonic() - 4 * TICK:
                with suppress(LeafworkError):
                    if await self._link.run(registry.vouch(self._id, PATIENCE)):
                        self._kill_at = 0

    async def _clear_up(self, code: int) -> int:
        """Returns how many jobs the process still held."""
        crash = None
        if self._killed:
            if late := [timed for timed in self._reading.timed if timed.deadline < time.monotonic()]:
                failures = [claims.Failure(timeout_error(t.timeout), None, t.backoff) for t in late]
                await self._link.run_with_retry(
                    claims.fail([t.lease for t in late], [t.job for t in late], failures)
                )
        else:
            # A worker that ends in good order holds nothing, so even a status of 0 may be a handler's doing.
            crash = f"signal {-code} ({signal.strsignal(-code)})" if code < 0 else f"exit status {code}"
        freed = await self._link.run_with_retry(registry.retire(self._id, crash))
        if crash and (code or freed):
            log.error("worker process %s ended with %s, holding %s jobs", self._process.pid, crash, freed)
        return freed
