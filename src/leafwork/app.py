"""The app: one set of tasks, and the database that their jobs live in."""

from __future__ import annotations

import asyncio
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, Self, TypeVar, Unpack

from leafwork.client.doctor import Finding, examine
from leafwork.client.enqueue import Insert
from leafwork.client.handles import Client, Handle, job_id
from leafwork.client.job_types import JobTypes
from leafwork.client.schedules import Schedules
from leafwork.client.selection import JobFilter, Selection
from leafwork.client.watcher import Watcher
from leafwork.jobs.trees import Tree
from leafwork.models import Models
from leafwork.store.connections.database import Database
from leafwork.worker.settings import Settings, WorkerOptions

if TYPE_CHECKING:
    from leafwork.worker.worker import Worker

R = TypeVar("R")


class App(Models):
    """Building an app opens no connection.

    `url` is a postgresql:// URL, as text or as an object such as SQLAlchemy's, a libpq string or
    `embedded:PATH`. Without it, LEAFWORK_DATABASE_URL and then DATABASE_URL are read at first use.
    `pool_size` bounds the connections of the app's own calls.
    """

    _new_database = Database

    def __init__(self, url: object = None, schema: str = "leafwork", pool_size: int = 10) -> None:
        super().__init__()
        self._database = self._new_database(url, schema, pool_size)
        self._client = Client(self._database, self, Watcher(self._database))
        self.job_types = JobTypes(self._database)
        self.schedules = Schedules(self._client)

    def configure(self, url: object = None, schema: str | None = None) -> None:
        """Points the app at another database or schema, as a test or an app factory may need to."""
        self.close()
        self._database.point_at(url or self._database.given_url, schema or self.schema)

    @property
    def url(self) -> str:
        return self._database.url

    @property
    def dsn(self) -> str:
        """A libpq string for the database in use."""
        return self._database.dsn()

    @property
    def schema(self) -> str:
        return self._database.schema.name

    def migrate(self) -> bool:
        """Installs or upgrades the schema, and returns whether that changed anything."""
        return self._database.migrate()

    async def amigrate(self) -> bool:
        return await asyncio.to_thread(self.migrate)

    def enqueue(self, tree: Tree[R], conn: object = None, *, parent: int | None = None) -> Handle[R]:
        """Inserts the whole tree or nothing: in `conn`'s transaction, and under `parent`, if given."""
        return Insert(self._client, [tree], parent).run(self._joined(conn))[0]

    async def aenqueue(self, tree: Tree[R], conn: object = None, *, parent: int | None = None) -> Handle[R]:
        return (await Insert(self._client, [tree], parent).arun(self._joined(conn)))[0]

    def enqueue_many(self, trees: Iterable[Tree[R]], conn: object = None) -> Sequence[Handle[R]]:
        """Inserts all the trees or none, and gives a handle for each."""
        return Insert(self._client, trees).run(self._joined(conn))

    async def aenqueue_many(self, trees: Iterable[Tree[R]], conn: object = None) -> Sequence[Handle[R]]:
        return await Insert(self._client, trees).arun(self._joined(conn))

    def handle(self, id: int | str) -> Handle[Any]:
        """The handle of a stored job. Whether it exists shows when the handle is used."""
        return Handle(self._client, job_id(id))

    def jobs(self, **filter: Unpack[JobFilter]) -> Selection:
        """The stored jobs that pass a filter, to be listed or acted on."""
        return Selection(self._database, filter)

    def diagnose(self) -> list[Finding]:
        """What `leafwork doctor` prints."""
        return self._database.follow(examine())

    async def adiagnose(self) -> list[Finding]:
        return await self._database.afollow(examine())

    def worker(self, **options: Unpack[WorkerOptions]) -> Worker:
        """A worker for this process, with `run()`, `arun()` and `stop()`."""
        from leafwork.worker.worker import Worker

        return Worker(self._database, self, Settings.of(options))

    def work(self, **options: Unpack[WorkerOptions]) -> None:
        """Serves this app's tasks until a signal comes or, with `drain=True`, no work is left."""
        self.worker(**options).run()

    async def awork(self, **options: Unpack[WorkerOptions]) -> None:
        """As `work`, on the running event loop. Cancel it to stop."""
        await self.worker(**options).arun()

    def close(self) -> None:
        """Lets go of the connections and the embedded server. The next call takes them up again."""
        self._client.watcher.close()
        self._database.close()

    async def aclose(self) -> None:
        await asyncio.to_thread(self.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
