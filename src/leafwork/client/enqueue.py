"""Inserting trees, and turning the database's answer into handles or a refusal."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from leafwork.client import tracing
from leafwork.client.handles import Client, Handle, Planting, job_id
from leafwork.errors import (
    ConfigurationError,
    DatabaseError,
    DuplicateJob,
    LeafworkError,
    ParentNotFound,
    TypeCollision,
)
from leafwork.jobs.forest import ROOT, UNDER_HOST, Forest
from leafwork.jobs.trees import Tree, gather
from leafwork.store import inserts, job_types
from leafwork.store.inserts import Inserted, Refusal

# New names are interned on the app's own connection, outside the caller's transaction, where two callers
# could deadlock over them. If the app cannot reach the database, the caller's transaction has to do it.
_NO_OWN_CONNECTION = (ConfigurationError, DatabaseError)


class Insert:
    """One call of enqueue or enqueue_many."""

    def __init__(self, client: Client, trees: Iterable[Tree[Any]], host: int | None = None) -> None:
        self._client = client
        self._host = None if host is None else job_id(host)
        self._forest = Forest()
        self._forest.add(gather(trees), ROOT if host is None else UNDER_HOST)

    def run(self, conn: object) -> list[Handle[Any]]:
        with tracing.enqueueing(self._forest):
            return self._run(conn)

    async def arun(self, conn: object) -> list[Handle[Any]]:
        with tracing.enqueueing(self._forest):
            return await self._arun(conn)

    def _run(self, conn: object) -> list[Handle[Any]]:
        if not self._forest.nodes:
            return []
        database = self._client.database
        inserted = database.run(inserts.enqueue(self._forest, self._host, may_intern=conn is None), conn)
        if inserted.unknown:
            with suppress(*_NO_OWN_CONNECTION):
                database.run(job_types.intern(inserted.unknown))
            inserted = database.run(inserts.enqueue(self._forest, self._host, may_intern=True), conn)
        return self._handles(inserted)

    async def _arun(self, conn: object) -> list[Handle[Any]]:
        if not self._forest.nodes:
            return []
        database = self._client.database
        inserted = await database.arun(
            inserts.enqueue(self._forest, self._host, may_intern=conn is None), conn
        )
        if inserted.unknown:
            with suppress(*_NO_OWN_CONNECTION):
                await database.arun(job_types.intern(inserted.unknown))
            inserted = await database.arun(inserts.enqueue(self._forest, self._host, may_intern=True), conn)
        return self._handles(inserted)

    def _handles(self, inserted: Inserted) -> list[Handle[Any]]:
        for refusal in inserted.refusals:
            if refusal.fatal:
                raise self._error(refusal)
        client, ids = self._client, inserted.ids
        planting = Planting(self._forest, ids, self._host)
        existing = {refusal.node - 1: refusal.existing or 0 for refusal in inserted.refusals}
        return [
            Handle(client, id, planting, n) if id else Handle(client, existing[n], duplicate=True)
            for n, (id, parent) in enumerate(zip(ids, self._forest.parents, strict=True))
            if parent <= ROOT
        ]

    def _error(self, refusal: Refusal) -> LeafworkError:
        if refusal.error == "ParentNotFound":
            return ParentNotFound(refusal.message)
        if refusal.error == "TypeCollision":
            return TypeCollision(refusal.message)
        ways_out = ["Use error.existing to wait for that job."] if refusal.existing else []
        if self._forest.parents[refusal.node - 1] != ROOT:
            ways_out.append('Give the child on_duplicate="skip" to leave it out.')
        existing = Handle[Any](self._client, refusal.existing) if refusal.existing else None
        return DuplicateJob(" ".join([refusal.message or "", *ways_out]), existing)
