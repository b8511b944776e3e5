"""The app's calls for models. Each loads the packages that it needs, so that jobs alone load none of them."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from contextvars import ContextVar
from functools import cached_property
from typing import TYPE_CHECKING, Any, Unpack

from leafwork.client.enqueue import Insert
from leafwork.client.handles import Client, Handle
from leafwork.jobs.catalog import Catalog
from leafwork.jobs.options import Duration, JobOptions
from leafwork.jobs.tasks import TaskDefinition
from leafwork.jobs.trees import PlainJob
from leafwork.store.connections.database import Database

if TYPE_CHECKING:
    from leafwork.processes.files import File
    from leafwork.processes.incidents import Incidents
    from leafwork.processes.instances import Instances
    from leafwork.processes.library import Deployment
    from leafwork.processes.user_tasks import UserTasks
    from leafwork.store.processes.instances import Broadcast, Publication

Variables = Mapping[str, object] | None

# Set while Leafwork's own server answers a request, which is in no transaction of a framework's.
serving = ContextVar("leafwork.serving", default=False)


class Models(Catalog):
    _database: Database
    _client: Client

    def _joined(self, conn: object) -> object:
        """The connection for new work. A framework's app has one where the caller names none."""
        return conn

    def built_in_tasks(self, allow_scripts: bool, allow_hosts: Collection[str]) -> list[TaskDefinition]:
        from leafwork import builtins

        return builtins.tasks(self._database, allow_scripts, allow_hosts)

    def deploy(self, *files: File, conn: object = None) -> Deployment:
        """Deploys BPMN, DMN and form files, all or none. Each is a path, or a pair of a name and bytes."""
        from leafwork.processes import library

        return self._database.follow(library.deploy(files), conn)

    async def adeploy(self, *files: File, conn: object = None) -> Deployment:
        from leafwork.processes import library

        return await self._database.afollow(library.deploy(files), conn)

    def process(self, id: str, variables: Variables = None) -> PlainJob[dict[str, Any]]:
        """An instance as a job, to be enqueued or put in a tree. Its result is its final variables."""
        from leafwork.processes import starting

        return starting.job(id, variables)

    def start(
        self,
        process: str | int,
        variables: Variables = None,
        conn: object = None,
        *,
        version: int | None = None,
        version_tag: str | None = None,
        **options: Unpack[JobOptions],
    ) -> Handle[dict[str, Any]]:
        """Starts an instance of a process, given by its id or by a definition's key."""
        from leafwork.processes import starting

        conn = self._joined(conn)
        job = self._database.follow(starting.checked_job(process, variables, version, version_tag), conn)
        return Insert(self._client, [job.options(**options)]).run(conn)[0]

    async def astart(
        self,
        process: str | int,
        variables: Variables = None,
        conn: object = None,
        *,
        version: int | None = None,
        version_tag: str | None = None,
        **options: Unpack[JobOptions],
    ) -> Handle[dict[str, Any]]:
        from leafwork.processes import starting

        conn = self._joined(conn)
        job = await self._database.afollow(
            starting.checked_job(process, variables, version, version_tag), conn
        )
        return (await Insert(self._client, [job.options(**options)]).arun(conn))[0]

    def publish(
        self,
        name: str,
        key: str | int = "",
        variables: Variables = None,
        ttl: Duration = 60,
        message_id: str | None = None,
        conn: object = None,
    ) -> Publication | None:
        """Sends a message, which waits up to `ttl` for its instances. Gives None if it is a duplicate."""
        from leafwork.processes import starting

        message = starting.publish(name, key, variables, ttl, message_id, self._database.clock_ahead)
        return self._database.run(message, self._joined(conn))

    async def apublish(
        self,
        name: str,
        key: str | int = "",
        variables: Variables = None,
        ttl: Duration = 60,
        message_id: str | None = None,
        conn: object = None,
    ) -> Publication | None:
        from leafwork.processes import starting

        message = starting.publish(name, key, variables, ttl, message_id, self._database.clock_ahead)
        return await self._database.arun(message, self._joined(conn))

    def broadcast(self, name: str, variables: Variables = None, conn: object = None) -> Broadcast:
        """Sends a signal to every instance that waits for it now, and to every process that it starts."""
        from leafwork.processes import starting

        return self._database.run(starting.broadcast(name, variables), self._joined(conn))

    async def abroadcast(self, name: str, variables: Variables = None, conn: object = None) -> Broadcast:
        from leafwork.processes import starting

        return await self._database.arun(starting.broadcast(name, variables), self._joined(conn))

    def evaluate(self, decision: str | int, variables: Variables = None) -> Any:
        """The result of a deployed decision, given by its id or by a definition's key."""
        from leafwork.processes import library

        return self._database.follow(library.evaluate(decision, variables))

    async def aevaluate(self, decision: str | int, variables: Variables = None) -> Any:
        from leafwork.processes import library

        return await self._database.afollow(library.evaluate(decision, variables))

    @cached_property
    def instances(self) -> Instances:
        from leafwork.processes.instances import Instances

        return Instances(self._database)

    @cached_property
    def user_tasks(self) -> UserTasks:
        from leafwork.processes.user_tasks import UserTasks

        return UserTasks(self._database)

    @cached_property
    def incidents(self) -> Incidents:
        from leafwork.processes.incidents import Incidents

        return Incidents(self._database)
