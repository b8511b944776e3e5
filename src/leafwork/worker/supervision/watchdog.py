"""Memory that a worker process shares with its supervisor, who can read it even while the process hangs."""

import mmap
import os
import struct
from itertools import takewhile
from typing import NamedTuple

_HEADER = struct.Struct("dd")
_ROW = struct.Struct("qqddd")
_CLEARED = _ROW.pack(0, -1, 0, 0, 0)


class Deadline(NamedTuple):
    """A running job that has a timeout. Times are of the monotonic clock, which processes share."""

    lease: int
    job: int
    at: float
    timeout: float
    backoff: float  # for the supervisor to report, if it has to kill the process


class Snapshot(NamedTuple):
    ticked_at: float = 0  # when the event loop last turned; 0 until the worker serves
    kill_at: float = 0  # when to kill it, since a handler that was told to stop goes on; 0 for never
    deadlines: tuple[Deadline, ...] = ()


class WatchdogState:
    """The worker's side. Rows may be posted and cleared on any thread."""

    def __init__(self, descriptor: int, rows: int) -> None:
        os.ftruncate(descriptor, _HEADER.size + rows * _ROW.size)
        self._memory = mmap.mmap(descriptor, 0)
        # Rows are taken from the front, and a cleared one is marked, so a reader can stop at a blank one.
        self._free = list(range(_HEADER.size, len(self._memory), _ROW.size))[::-1]

    def tick(self, now: float, kill_at: float) -> None:
        self._memory[: _HEADER.size] = _HEADER.pack(now, kill_at)

    def post(self, lease: int, job: int, deadline: float, timeout: float, backoff: float) -> int:
        row = self._free.pop()
        self._memory[row : row + _ROW.size] = _ROW.pack(lease, job, deadline, timeout, backoff)
        return row

    def clear(self, row: int) -> None:
        self._memory[row : row + _ROW.size] = _CLEARED
        self._free.append(row)


def read(descriptor: int) -> Snapshot:
    """The supervisor's side."""
    if not os.fstat(descriptor).st_size:
        return Snapshot()
    with mmap.mmap(descriptor, 0, access=mmap.ACCESS_READ) as memory:
        rows = (Deadline(*_ROW.unpack_from(memory, at)) for at in range(_HEADER.size, len(memory), _ROW.size))
        deadlines = tuple(row for row in takewhile(lambda row: row.job, rows) if row.at)
        ticked_at, kill_at = _HEADER.unpack_from(memory)
    return Snapshot(ticked_at, kill_at, deadlines)
