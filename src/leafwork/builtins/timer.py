"""Timer start events. Each job starts an instance, and enqueues the job for the next time."""

import msgspec

from leafwork.bpmn import timers
from leafwork.bpmn.timers import Timer
from leafwork.jobs.context import current
from leafwork.processes import library, start_timers
from leafwork.store.operation import Plan
from leafwork.store.processes import definitions
from leafwork.store.processes.instances import now


def start_instance(definition: int, event: str, timer: object = None) -> Plan[None]:
    """A job that a deployment by release 0.1.0 enqueued has no `timer`, and only works out the first time."""
    if timer is None:
        deployed = yield from library.find("process", definition)
        trigger = (yield from library.process(deployed)).nodes[event].trigger
        assert trigger
        following = start_timers.first(trigger, deployed.deployed_at, deployed.version == 1)
    else:
        following = timers.following(msgspec.convert(timer, Timer), (yield now()))
    yield definitions.fire_start_timer(current().id, timer, msgspec.to_builtins(following))
