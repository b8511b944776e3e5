"""The `leafwork worker` commands, and the signals that they are sent."""

import itertools
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from random import Random

from soak import liveness

COMMANDS = 3
PROCESSES = 2
UNHANDLED = ("Exception in thread", "exception was never retrieved")


class Command:
    """A supervisor with its worker processes. `folder` holds their liveness files; the log is next to it."""

    def __init__(self, folder: Path, dsn: str, lease: float) -> None:
        self.folder = folder
        self.log = folder.with_suffix(".log")
        folder.mkdir()
        options = ["--database-url", dsn, "--processes", str(PROCESSES), "--lease", str(lease)]
        with self.log.open("w") as log:
            self.supervisor = subprocess.Popen(
                [sys.executable, "-m", "leafwork", "worker", "soak.workloads:app", *options],
                cwd=Path(__file__).parent.parent,
                env={**os.environ, liveness.VARIABLE: str(folder)},
                stdout=log,
                stderr=log,
                process_group=0,
            )

    def workers(self) -> list[Path]:
        return sorted(filter(liveness.is_alive, self.folder.iterdir()))

    def signal_all(self, number: int) -> None:
        self.supervisor.send_signal(number)
        for worker in self.workers():
            liveness.send(worker, number)


class Workers:
    """All the commands of a run. Each `kill_` and `stop_` method returns whether it found a live process."""

    def __init__(self, folder: Path, dsn: str, lease: float) -> None:
        self._new = (Command(folder / f"command-{n}", dsn, lease) for n in itertools.count())
        self._commands = [next(self._new) for _ in range(COMMANDS)]
        self._ended: list[Command] = []
        self._timers: list[threading.Timer] = []
        self._faults: list[str] = []

    def replace_exited(self) -> None:
        """Replaces commands that have exited. That is a fault unless the command began during an outage."""
        for command in list(self._commands):
            if (status := command.supervisor.poll()) is not None:
                if any(command.folder.iterdir()):
                    self._faults.append(f"{command.folder.name} ended by itself, with status {status}")
                self._replace(command)

    def kill_worker(self, random: Random) -> bool:
        worker = self._some_worker(random)
        return worker is not None and liveness.send(worker, signal.SIGKILL)

    def stop_worker(self, random: Random, seconds: float) -> bool:
        worker = self._some_worker(random)
        if worker is None or not liveness.send(worker, signal.SIGSTOP):
            return False
        self._later(seconds, lambda: liveness.send(worker, signal.SIGCONT))
        return True

    def kill_supervisor(self, random: Random) -> bool:
        if command := self._some_command(random):
            command.supervisor.kill()
            command.supervisor.wait()
            self._replace(command)
        return command is not None

    def stop_supervisor(self, random: Random, seconds: float) -> bool:
        """Half of the time its workers stop with it, as when a machine is suspended."""
        if command := self._some_command(random):
            random.choice([command.signal_all, command.supervisor.send_signal])(signal.SIGSTOP)
            self._later(seconds, lambda: command.signal_all(signal.SIGCONT))
        return command is not None

    def await_unfreezing(self) -> None:
        for timer in self._timers:
            timer.join()

    def faults(self) -> Iterator[str]:
        yield from self._faults
        for command in self._ended:
            for worker in command.workers():
                yield f"worker process {worker.name} outlived its supervisor, {command.folder.name}"
        # A job whose thread has died is recovered by the next kill, so only the log shows the fault.
        for command in self._commands + self._ended:
            for line in command.log.read_text().splitlines():
                if any(sign in line for sign in UNHANDLED):
                    yield f"unhandled: {command.log.name} says {line!r}"

    def close(self) -> None:
        for timer in self._timers:
            timer.cancel()
        for command in self._commands + self._ended:
            command.signal_all(signal.SIGKILL)
            command.supervisor.wait()

    def _some_worker(self, random: Random) -> Path | None:
        workers = [worker for command in self._commands for worker in command.workers()]
        return random.choice(workers) if workers else None

    def _some_command(self, random: Random) -> Command | None:
        serving = [command for command in self._commands if command.workers()]
        return random.choice(serving) if serving else None

    def _replace(self, command: Command) -> None:
        self._ended.append(command)
        self._commands[self._commands.index(command)] = next(self._new)

    def _later(self, seconds: float, action: Callable[[], object]) -> None:
        self._timers.append(timer := threading.Timer(seconds, action))
        timer.start()
