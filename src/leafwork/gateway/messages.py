"""Messages to process instances. A signal needs no more than `App.abroadcast`."""

from collections.abc import Iterable

from leafwork.app import App, client_of
from leafwork.bpmn.state import topic
from leafwork.errors import ActionRefused, DatabaseUnavailable, NotFound
from leafwork.gateway.instances import STEP_TIMEOUT, poll_for_step
from leafwork.processes import library
from leafwork.processes.starting import Variables
from leafwork.store.operation import Plan
from leafwork.store.processes import definitions, instances


class Messages:
    def __init__(self, app: App) -> None:
        self._app, self._database = app, client_of(app).database

    async def publish(self, name: str, key: str, variables: Variables, ttl: float, id: str | None) -> int:
        """Returns the message's key. `id` is the sender's own, by which a duplicate is refused."""
        if (sent := await self._app.apublish(name, key, variables, ttl, id)) is None:
            raise ActionRefused(f"a message with the id {id!r} was published already, and has not expired.")
        return sent.id

    async def correlate(self, name: str, key: str, variables: Variables) -> tuple[int, int]:
        """Sends a message that is not kept. Returns its key, and an instance that it has reached.

        An instance that is due a step may be about to subscribe, so this waits for such steps."""
        message = await self.publish(name, key, variables, 0, None)
        subject, undecided = topic("message", name, key), True
        async for _ in poll_for_step():
            reached, behind = await self._database.arun(instances.correlation(subject, message))
            if reached:
                return message, reached
            if not (undecided := await self._database.afollow(_may_catch(behind, name))):
                break
        if reached := await self._database.arun(instances.withdraw_message(subject, message)):
            return message, reached
        if undecided:
            raise DatabaseUnavailable(
                f"instances that may be about to wait for the message {name!r} took no step in "
                f"{STEP_TIMEOUT:g} seconds, so it was not sent. "
                "Try again, or publish it, which needs no answer."
            )
        raise NotFound(
            f"nothing waits for the message {name!r} with the key {key!r}. "
            "Publish it with a time to live to have it kept."
        )


def _may_catch(keys: Iterable[int | None], name: str) -> Plan[bool]:
    """Whether one of these definitions, or one that they call, may wait for the message. A key of None stands
    for an unknown definition. A name or an id that is no string is an expression, and could be anything."""
    unread, seen = set(keys), set()
    while unread:
        seen.add(key := unread.pop())
        if key is None or not (definition := (yield definitions.by_key(key))):
            return True
        process = yield from library.process(definition)
        triggers = [node.trigger for node in process.nodes.values() if node.trigger]
        if any(t.kind == "message" and (t.name == name or not isinstance(t.name, str)) for t in triggers):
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
