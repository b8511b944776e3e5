"""Noticing a sync handler that computes for long in Python. Every other thread of its process then has to
wait for the global interpreter lock after each system call, which slows quick jobs many times over."""

import sys
import time

from leafwork.worker.execution.attempt import Call
from leafwork.worker.execution.slots import Slots
from leafwork.worker.supervision.process_config import REPLACE_AFTER, TICK

# A handler counts as computing if it uses both of these shares.
SHARE_OF_PROCESS = 0.4
SHARE_OF_A_CORE = 0.02  # low, since the machine may be busy


class BusyThreads:
    """Judges each period of REPLACE_AFTER seconds by itself."""

    def __init__(self, slots: Slots) -> None:
        self._slots = slots
        self._cpu_times: dict[Call, float] = {}
        self._finished = self._ticks = 0
        self._elapsed = self._process_time = 0.0

    def observe(self, seconds: float) -> Call | None:
        """Call it after each sleep of one TICK, with how long that really took. At the end of a period, it
        returns a handler that has slowed other jobs down throughout."""
        self._ticks, self._elapsed = self._ticks + 1, self._elapsed + seconds
        if self._elapsed < REPLACE_AFTER:
            return None
        # C code that computes without the lock delays nobody, and so lets the caller wake on time.
        contended = self._elapsed / self._ticks - TICK > 0.6 * sys.getswitchinterval()
        has_neighbours = self._slots.finished > self._finished
        before, self._cpu_times = self._cpu_times, self._slots.cpu_times()
        started, self._process_time = self._process_time, time.process_time()
        least = max(SHARE_OF_PROCESS * (self._process_time - started), SHARE_OF_A_CORE * self._elapsed)
        self._finished, self._ticks, self._elapsed = self._slots.finished, 0, 0.0
        busy = [call for call, used in self._cpu_times.items() if used - before.get(call, used) > least]
        return busy[0] if busy and contended and has_neighbours else None
