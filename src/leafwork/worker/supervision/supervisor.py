"""Keeps a number of worker processes running."""

import asyncio
import logging
import signal
import time
from contextlib import AsyncExitStack, suppress
from pathlib import Path

from leafwork.errors import ConfigurationError
from leafwork.store.connections.database import Database
from leafwork.store.connections.reconnecting import ReconnectingConnection
from leafwork.worker.supervision.process import ProcessConfig, WorkerProcess

log = logging.getLogger("leafwork")

# The pause before a process is replaced doubles, and starts over once one has lived for SETTLED_AFTER.
FIRST_PAUSE = 0.1
LONGEST_PAUSE = 10.0
SETTLED_AFTER = 10.0


class Supervisor:
    def __init__(self, database: Database, config: ProcessConfig, count: int) -> None:
        self._config, self._count = config, count
        self._connection = ReconnectingConnection(database, timeout=config.settings.lease / 4)
        self._processes: set[WorkerProcess] = set()
        self._stopping = asyncio.Event()
        self._ever_served = False
        self._changed_at = 0.0

    async def run(self, health: tuple[str, int] | None, reload: Path | None = None) -> bool:
        """Returns when all have drained or were stopped, and False if none ever got as far as serving."""
        for number in signal.SIGINT, signal.SIGTERM:
            asyncio.get_running_loop().add_signal_handler(number, self._stop)
        async with AsyncExitStack() as stack:
            stack.callback(self._connection.close)
            if reload:
                self._ever_served = True  # so code that cannot be imported waits for its next change
                stack.callback(asyncio.create_task(self._restart_on_change(reload)).cancel)
            if health:
                try:
                    stack.callback((await asyncio.start_server(self._answer_probe, *health)).close)
                except OSError as error:
                    raise ConfigurationError(f"the health check cannot listen: {error}") from None
            return all(await asyncio.gather(*[self._keep_one_running() for _ in range(self._count)]))

    def _stop(self) -> None:
        if not self._stopping.is_set():
            grace = self._config.settings.grace
            log.info("stopping: running jobs have %g seconds. Signal again to stop now.", grace)
        for process in self._processes:
            process.kill() if self._stopping.is_set() else process.stop()
        self._stopping.set()

    async def _keep_one_running(self) -> bool:
        pause = FIRST_PAUSE
        while not self._stopping.is_set():
            self._processes.add(process := WorkerProcess(self._config, self._connection))
            orderly = await process.supervise()
            self._ever_served = self._ever_served or any(each.served for each in self._processes)
            self._processes.remove(process)
            if self._stopping.is_set() or (orderly and self._config.settings.drain):
                break
            if not self._ever_served and process.failed_to_start:
                self._stop()
                return False
            if max(self._changed_at, time.monotonic() - SETTLED_AFTER) > process.started_at:
                pause = FIRST_PAUSE
            with suppress(TimeoutError):
                await asyncio.wait_for(self._stopping.wait(), pause)
            pause = min(2 * pause, LONGEST_PAUSE)
        return True

    async def _restart_on_change(self, folder: Path) -> None:
        import watchfiles

        changes = watchfiles.awatch(folder, watch_filter=watchfiles.PythonFilter(), stop_event=self._stopping)
        async for _ in changes:
            log.info("the code has changed, so the workers restart")
            self._changed_at = time.monotonic()
            for process in self._processes:
                process.stop()

    async def _answer_probe(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """The database plays no part in this: restarting a worker would not bring it back."""
        with suppress(OSError, EOFError, asyncio.LimitOverrunError):
            await asyncio.wait_for(reader.readuntil(b"\r\n\r\n"), 5)
            healthy = sum(process.healthy for process in self._processes)
            body = f"{healthy} of {self._count} worker processes serve\n"
            status = "200 OK" if healthy else "503 Service Unavailable"
            head = f"HTTP/1.1 {status}\r\nContent-Length: {len(body)}\r\nConnection: close"
            writer.write(f"{head}\r\n\r\n{body}".encode())
        writer.close()
