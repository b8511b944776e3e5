"""How long a handler's own transaction waits for its job's tree.

It holds a slot and a connection meanwhile, which other trees' jobs need. So where a caller's open transaction
has locked a tree, only one handler waits for it. The others roll back, and run again once the tree is free.
"""

import time
from collections.abc import Collection
from typing import TypeVar

from leafwork.store.jobs.tree_locks import Locked, unless_locked
from leafwork.store.operation import Operation, Plan, after
from leafwork.store.workers import claims

T = TypeVar("T")

SHORT_WAIT = 0.1
LONG_WAIT = 1.0
MAX_LONG_WAITS = 2


def _completion(roots: Collection[int], report: Operation[T], patience: float) -> Operation[T | Locked]:
    return after(claims.begin_completion(), unless_locked(roots, report, patience))


class TreeWaits:
    """Used from many threads. At worst, a race lets one more handler wait."""

    def __init__(self) -> None:
        self._awaited: dict[int, float] = {}  # by root, when the long wait for it is over

    def report(self, roots: Collection[int], report: Operation[T]) -> Plan[T | Locked]:
        answer: T | Locked = yield _completion(roots, report, 0 if self._is_awaited(roots) else SHORT_WAIT)
        if isinstance(answer, Locked) and not self._is_awaited(roots) and len(self._awaited) < MAX_LONG_WAITS:
            root = min(answer.jobs)
            self._awaited[root] = time.monotonic() + LONG_WAIT
            answer = yield _completion(roots, report, LONG_WAIT)
            self._awaited.pop(root, None)
        return answer

    def _is_awaited(self, roots: Collection[int]) -> bool:
        for root, until in list(self._awaited.items()):
            if until < time.monotonic():  # its statement failed
                self._awaited.pop(root, None)
        return any(root in self._awaited for root in roots)
