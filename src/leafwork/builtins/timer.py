"""Timer start events. Each job starts an instance, and enqueues the job for the next time."""

import msgspec

from leafwork.bpmn import timers
from leafwork.bpmn.timers import Timer
from leafwork.jobs import built_in
from leafwork.jobs.context import current
from leafwork.jobs.documents import untyped_job
from leafwork.processes import library, starting
from leafwork.store.operation import Plan
from leafwork.store.processes.instances import now


def start_instance(definition: int, event: str, timer: object = None) -> Plan[None]:
    """The job that a deployment enqueues has no `timer`, and only works out the first time."""
    deployed = yield from library.find("process", definition)
    if (yield from library.find("process", deployed.id)).key != definition:
        return
    if timer is None:
        trigger = (yield from library.process(deployed)).nodes[event].trigger
        assert trigger
        following = timers.first(trigger.form, trigger.without_variables(), (yield now()))
    else:
        current().enqueue(starting.job(deployed.id, None, definition, event))
        following = timers.following(msgspec.convert(timer, Timer), (yield now()))
    if following:
        args = {"definition": definition, "event": event, "timer": msgspec.to_builtins(following)}
        current().enqueue(untyped_job(built_in.TIMER, args).options(run_at=following.due))
