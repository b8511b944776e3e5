"""The timers of start events. One that a new version leaves unchanged keeps its times and its count."""

import re
from datetime import datetime

import msgspec

from leafwork.bpmn import Process, timers
from leafwork.bpmn.model import Trigger
from leafwork.bpmn.timers import Timer
from leafwork.store.processes.definitions import StartTimer

_READS_CLOCK = re.compile(r"\b(now|today)\s*\(")


def plan(process: Process, previous: Process | None, now: datetime) -> list[StartTimer]:
    """The timers of a version that is deployed now. Each continues at most one of the previous version."""
    new, old = _triggers(process), _triggers(previous) if previous else {}
    pairs = [(element, other) for element in new for other in old if _is_same(new[element], old[other])]
    continued: dict[str, str] = {}
    for element, other in sorted(pairs, key=lambda pair: pair[0] != pair[1]):  # the same id goes first
        if element not in continued and other not in continued.values():
            continued[element] = other
    return [
        StartTimer(element, continued.get(element), _source(trigger), msgspec.to_builtins(timer))
        for element, trigger in new.items()
        if (timer := first(trigger, now, is_first_version=previous is None))
    ]


def first(trigger: Trigger, deployed_at: datetime, is_first_version: bool) -> Timer | None:
    """A cycle whose start has passed fires at once only in a first version. Otherwise each change of its
    time would start an extra instance."""
    timer = timers.first(trigger.form, trigger.without_variables(), deployed_at)
    if timer and timer.every and timer.due < deployed_at and not is_first_version:
        later = timers.following(msgspec.structs.replace(timer, left=None), deployed_at)
        return later and msgspec.structs.replace(later, left=timer.left)
    return timer


def _triggers(process: Process) -> dict[str, Trigger]:
    return {e.id: e.trigger for e in process.start_events if e.trigger and e.trigger.kind == "timer"}


def _source(trigger: Trigger) -> str | None:
    """None for an expression that reads the clock, which means another time in each version."""
    text = trigger.name if isinstance(trigger.name, str) else trigger.name.text
    return None if _READS_CLOCK.search(text) else f"{trigger.form} {text.strip()}"


def _is_same(new: Trigger, old: Trigger) -> bool:
    return _source(new) is not None and _source(new) == _source(old)
