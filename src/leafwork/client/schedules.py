"""The stored cron schedules, as `app.schedules`."""

from __future__ import annotations

import builtins
from typing import Any, Literal

from leafwork.client.handles import Client, Handle
from leafwork.errors import ActionRefused, NotFound
from leafwork.jobs.names import checked_name, nearest
from leafwork.jobs.records import Schedule
from leafwork.store import schedules as store
from leafwork.store.operation import Plan


def _act(action: Literal["pause", "resume", "fire", "delete"], name: str) -> Plan[int]:
    started = yield store.act(action, checked_name(name, "a schedule's name"))
    if started is None:
        known = [schedule.name for schedule in (yield store.read())]
        raise NotFound(
            f"there is no schedule {name!r}. One is stored when a worker that declares it starts. "
            + nearest(name, known)
        )
    if started.refusal:
        raise ActionRefused(f"the schedule {name!r} was not {action}d: {started.refusal}")
    return int(started.job or 0)


class Schedules:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._database = client.database

    def list(self) -> builtins.list[Schedule]:
        return self._database.run(store.read())

    async def alist(self) -> builtins.list[Schedule]:
        return await self._database.arun(store.read())

    def pause(self, name: str, conn: object = None) -> None:
        """Leaves out its runs until it is resumed, whatever is deployed meanwhile."""
        self._database.follow(_act("pause", name), conn)

    async def apause(self, name: str, conn: object = None) -> None:
        await self._database.afollow(_act("pause", name), conn)

    def resume(self, name: str, conn: object = None) -> None:
        self._database.follow(_act("resume", name), conn)

    async def aresume(self, name: str, conn: object = None) -> None:
        await self._database.afollow(_act("resume", name), conn)

    def fire(self, name: str, conn: object = None) -> Handle[Any]:
        """Starts a run now, even if the schedule is paused or has a live run."""
        return Handle(self._client, self._database.follow(_act("fire", name), conn))

    async def afire(self, name: str, conn: object = None) -> Handle[Any]:
        return Handle(self._client, await self._database.afollow(_act("fire", name), conn))

    def delete(self, name: str, conn: object = None) -> None:
        """Forgets a schedule that no live worker declares. If one stores it again, its pause still holds."""
        self._database.follow(_act("delete", name), conn)

    async def adelete(self, name: str, conn: object = None) -> None:
        await self._database.afollow(_act("delete", name), conn)
