"""Which worker processes are alive. Each locks a file named for its pid, so a reused pid is not signalled."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

VARIABLE = "SOAK_LIVENESS_FOLDER"


@contextmanager
def hold_lock() -> Iterator[None]:
    with Path(os.environ[VARIABLE], str(os.getpid())).open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def is_alive(entry: Path) -> bool:
    with entry.open() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def send(entry: Path, signal: int) -> bool:
    """Signals the process if it is alive, and returns whether it did."""
    if not is_alive(entry):
        return False
    try:
        os.kill(int(entry.name), signal)
    except ProcessLookupError:
        return False
    return True
