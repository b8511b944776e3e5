"""Waiting for steps, since an instance acts on what it is told only in its next one."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterable

from leafwork.bpmn.state import topic
from leafwork.errors import DatabaseUnavailable
from leafwork.processes import library, starting
from leafwork.store.connections.database import Database
from leafwork.store.operation import Plan
from leafwork.store.processes import definitions, instances

PATIENCE = 5.0


async def _polls() -> AsyncIterator[None]:
    """Yields at once, and then at growing intervals until patience runs out."""
    began = time.monotonic()
    yield
    while (waited := time.monotonic() - began) < PATIENCE:
        await asyncio.sleep(max(0.002, waited / 2))
        yield


async def settle(database: Database, instance: int) -> None:
    """Returns once the instance has acted on what it was told by now, or patience runs out."""
    last_event = None
    async for _ in _polls():
        behind, last_event = await database.arun(instances.is_behind(instance, last_event))
        if not behind:
            return


async def correlate(
    database: Database, name: str, key: str, variables: starting.Variables, clock_ahead: float = 0
) -> tuple[int, int | None]:
    """Sends a message with no time to live. Gives its id, and an instance that it has reached, if any."""
    sent = await database.arun(starting.publish(name, key, variables, 0, None, clock_ahead))
    assert sent
    wanted, undecided = topic("message", name, key), True
    async for _ in _polls():
        reached, behind = await database.arun(instances.correlation(wanted, sent.id))
        if reached:
            return sent.id, reached
        if not (undecided := await database.afollow(_may_catch(behind, name))):
            break
    reached = await database.arun(instances.withdraw_message(wanted, sent.id))
    if undecided and not reached:
        raise DatabaseUnavailable(
            f"instances that may be about to wait for the message {name!r} took no step in {PATIENCE:g} "
            "seconds, so it was not sent. Try again, or publish it, which needs no answer."
        )
    return sent.id, reached


def _may_catch(keys: Iterable[int | None], name: str) -> Plan[bool]:
    """Whether one of these processes, or one that they call, may wait for a message. None is any process."""
    unread, seen = set(keys), set()
    while unread:
        seen.add(key := unread.pop())
        if key is None or not (definition := (yield definitions.by_key(key))):
            return True
        process = yield from library.process(definition)
        for node in process.nodes.values():
            trigger = node.trigger
            if (
                trigger
                and trigger.kind == "message"
                and (trigger.name == name or not isinstance(trigger.name, str))
            ):
                return True
        for kind, id, binding, tag in process.references:
            if kind != "process":
                continue
            if not isinstance(id, str):
                return True
            deployment = definition.deployment if binding == "deployment" else None
            called = yield definitions.find(kind, id, version_tag=tag, deployment=deployment)
            if called and called.key not in seen:
                unread.add(called.key)
    return False
