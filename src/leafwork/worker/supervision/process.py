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
from leafwork.jobs.failures import timeout_error
from leafwork.store.connections.reconnecting import ReconnectingConnection
from leafwork.store.workers import claims, registry
from leafwork.worker.logs import LogSettings
from leafwork.worker.settings import Settings
from leafwork.worker.supervision import watchdog

log = logging.getLogger("leafwork")

HANDLER_STOP_TIMEOUT = 5.0  # for a handler that was told to stop, before its process is killed
TICK = 0.05


class ProcessConfig(msgspec.Struct, frozen=True):
    """What a worker process is told. It comes on standard input, since the address may hold a password."""

    command: list[str]
    app: str
    url: str
    schema: str
    settings: Settings
    logging: LogSettings
    suspects: list[tuple[int, int]] | None = None  # the leases and ids of the only jobs that it is to run
    id: uuid.UUID = uuid.UUID(int=0)
    watchdog_file: int = -1  # the descriptor of the memory that it shares with its starter
    parent_pipe: int = -1  # a pipe that closes when the starter dies

    def for_suspects(self, jobs: list[tuple[int, int]]) -> ProcessConfig:
        settings = dataclasses.replace(self.settings, concurrency=1, drain=True)
        return msgspec.structs.replace(self, settings=settings, suspects=jobs)


class WorkerProcess:
    """Runs in a process group of its own, so that whatever its handlers started ends with it."""

    def __init__(self, config: ProcessConfig, connection: ReconnectingConnection) -> None:
        self._connection, self._settings, self._id = connection, config.settings, uuid.uuid4()
        self._watchdog_file = tempfile.TemporaryFile()  # noqa: SIM115 (closed by supervise)
        their_end, self._parent_pipe = os.pipe()
        theirs = msgspec.structs.replace(
            config, id=self._id, watchdog_file=self._watchdog_file.fileno(), parent_pipe=their_end
        )
        self._process = subprocess.Popen(
            config.command,
            stdin=subprocess.PIPE,
            pass_fds=(theirs.watchdog_file, their_end),
            start_new_session=True,
        )
        os.close(their_end)
        assert self._process.stdin
        with suppress(BrokenPipeError), self._process.stdin as pipe:
            pipe.write(msgspec.json.encode(theirs))
        self.started_at = time.monotonic()
        self.served = False  # it got as far as claiming jobs
        self._snapshot = watchdog.Snapshot()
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
        """Lets it shut down, within the grace period and a little more."""
        self._kill_at = min(self._kill_at, time.monotonic() + self._settings.grace + HANDLER_STOP_TIMEOUT)
        self._process.terminate()

    def kill(self) -> None:
        self._killed = self._killed or self._process.poll() is None
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)

    async def supervise(self) -> bool:
        """Waits for its end and frees its jobs. Returns whether it ended by itself and in good order."""
        heartbeats = asyncio.create_task(self._proxy_heartbeats())
        try:
            while self._process.poll() is None:
                self._watch()
                await asyncio.sleep(TICK)
        finally:
            heartbeats.cancel()
            self.kill()
            code = self._process.wait()
            self._read()
            self._watchdog_file.close()
            os.close(self._parent_pipe)
        with suppress(TimeoutError, LeafworkError):  # then the leases run out instead
            async with asyncio.timeout(2 if self._kill_at < float("inf") else self._settings.lease):
                return not await self._release_jobs(code) and code == 0
        return False

    def _read(self) -> None:
        self._snapshot = watchdog.read(self._watchdog_file.fileno())
        self.served = self._snapshot.ticked_at > 0

    def _watch(self) -> None:
        self._read()
        now = time.monotonic()
        stuck = [each for each in self._snapshot.deadlines if each.at + HANDLER_STOP_TIMEOUT < now]
        if not self._killed and (stuck or 0 < self._snapshot.kill_at < now or self._kill_at < now):
            log.warning(
                "process %s is ended, since a handler did not stop or its last reports did not go through",
                self._process.pid,
            )
            self.kill()

    async def _proxy_heartbeats(self) -> None:
        """Sends heartbeats for a process whose event loop is blocked, and kills it if it ignores a cancel."""
        while True:
            await asyncio.sleep(min(self._settings.lease / 8, 1))
            if self.healthy and self._snapshot.ticked_at < time.monotonic() - 4 * TICK:
                with suppress(LeafworkError):
                    if await self._connection.run(registry.proxy_heartbeat(self._id, HANDLER_STOP_TIMEOUT)):
                        self._kill_at = 0

    async def _release_jobs(self, code: int) -> int:
        """Fails the jobs that had timed out, and releases the others. Returns the number released."""
        crash = None
        if self._killed:
            if late := [each for each in self._snapshot.deadlines if each.at < time.monotonic()]:
                failures = [claims.Failure(timeout_error(t.timeout), None, t.backoff) for t in late]
                await self._connection.run_with_retry(
                    claims.fail([t.lease for t in late], [t.job for t in late], failures)
                )
        else:
            # A worker that ends in good order holds nothing, so even a status of 0 may be a handler's doing.
            crash = f"signal {-code} ({signal.strsignal(-code)})" if code < 0 else f"exit status {code}"
        freed = await self._connection.run_with_retry(registry.deregister(self._id, crash))
        if crash and (code or freed):
            log.error("worker process %s ended with %s, holding %s jobs", self._process.pid, crash, freed)
        return freed
