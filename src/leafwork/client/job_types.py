"""The job-type table, as `app.job_types`. Nothing is cached, as an index holds in one database only."""

from leafwork.errors import NotFound, TypeCollision
from leafwork.jobs.names import checked_name, nearest
from leafwork.store import job_types as store
from leafwork.store.connections.database import Database
from leafwork.store.job_types import Collision, JobType, Move, Orphan
from leafwork.store.operation import Plan

__all__ = ["Collision", "JobTypes", "Move", "Orphan", "collisions", "unknown_type"]


def _assigned(name: str, index: int | None) -> int:
    if index is None:
        raise TypeCollision(f"job type {name!r} has a contested index. Run `leafwork types --repair`.")
    return index


def unknown_type(name: str) -> Plan[NotFound]:
    known = yield store.known()
    return NotFound(f"there is no job type {name!r}. {nearest(name, [type.name for type in known])}")


def _set_paused(name: str, paused: bool) -> Plan[None]:
    if not (yield store.set_paused(checked_name(name), paused)):
        raise (yield from unknown_type(name))


class JobTypes:
    def __init__(self, database: Database) -> None:
        self._database = database

    def intern(self, name: str, conn: object = None) -> int:
        """The name's index, which is assigned if it has none."""
        return _assigned(name, self._database.run(store.intern_one(checked_name(name)), conn))

    async def aintern(self, name: str, conn: object = None) -> int:
        return _assigned(name, await self._database.arun(store.intern_one(checked_name(name)), conn))

    def index(self, name: str) -> int | None:
        """The name's index, if it has one."""
        return self._database.run(store.index_of(checked_name(name)))

    async def aindex(self, name: str) -> int | None:
        return await self._database.arun(store.index_of(checked_name(name)))

    def name(self, index: int) -> str | None:
        """The name that the index stands for, if any does."""
        return self._database.run(store.name_of(index))

    async def aname(self, index: int) -> str | None:
        return await self._database.arun(store.name_of(index))

    def all(self) -> list[JobType]:
        """Reserved and dynamic types, in index order."""
        return self._database.run(store.known())

    async def aall(self) -> list[JobType]:
        return await self._database.arun(store.known())

    def dropped(self) -> list[Collision]:
        """Stored types that are left out because a reserved type has taken their index or name."""
        return self._database.run(store.collisions())

    async def adropped(self) -> list[Collision]:
        return await self._database.arun(store.collisions())

    def orphans(self) -> list[Orphan]:
        """Indexes that live jobs carry although their row was deleted. Nobody is given those jobs."""
        return self._database.run(store.orphans())

    async def aorphans(self) -> list[Orphan]:
        return await self._database.arun(store.orphans())

    def repair(self, conn: object = None) -> list[Move]:
        """Moves each dropped type, with its jobs, to a fresh index."""
        return self._database.run(store.repair(), conn)

    async def arepair(self, conn: object = None) -> list[Move]:
        return await self._database.arun(store.repair(), conn)

    def pause(self, name: str, conn: object = None) -> None:
        """Keeps every job of a type from starting, those yet to come too. Running ones go on."""
        self._database.follow(_set_paused(name, True), conn)

    async def apause(self, name: str, conn: object = None) -> None:
        await self._database.afollow(_set_paused(name, True), conn)

    def resume(self, name: str, conn: object = None) -> None:
        self._database.follow(_set_paused(name, False), conn)

    async def aresume(self, name: str, conn: object = None) -> None:
        await self._database.afollow(_set_paused(name, False), conn)


def collisions(url: object = None, schema: str = "leafwork") -> list[Collision]:
    """What `job_types.dropped()` will say once this release has migrated. Installs and writes nothing."""
    return Database(url, schema, pool_size=1).collisions_after_migration()
