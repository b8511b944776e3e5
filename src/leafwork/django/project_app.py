"""An App that takes its database and its transactions from Django."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import nullcontext
from typing import Any, TypeVar

from leafwork.app import App
from leafwork.django import conf, orm
from leafwork.jobs.callables import is_async
from leafwork.jobs.context import JobContext
from leafwork.jobs.tasks import TaskDefinition
from leafwork.models import serving
from leafwork.store.connections import driver
from leafwork.store.connections.database import Database
from leafwork.store.operation import Operation

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., object])


class ProjectDatabase(Database):
    @property
    def url(self) -> str:
        return self.given_url or conf.dsn()

    def run(self, operation: Operation[T], conn: object = None) -> T:
        if conn is not None or self.stand_in is not None or self.given_url:
            return super().run(operation, conn)
        # No pool: Django could not drop its test database while one held a connection to it.
        with driver.own_errors(self.schema), driver.connect(self.url) as own:
            driver.set_up(own)
            with driver.transaction_if_pinned(own):
                return driver.execute(own, self.schema, operation)


class ProjectApp(App):
    _new_database = ProjectDatabase

    def __init__(self) -> None:
        super().__init__()
        self.around_job(self._care_for_connections)
        self.on_worker_start(orm.close_at_exit)

    def on_dead(self, hook: F) -> F:
        super().on_dead(orm.as_hook(hook))
        return hook

    def _care_for_connections(self, job: JobContext) -> Iterator[None]:
        # A test that drains the app runs jobs on its own connections, which must stay open.
        with orm.fresh_connections() if self._database.stand_in is None else nullcontext():
            yield

    def _joined(self, conn: object) -> object:
        """An app that was pointed elsewhere, as by --database-url, uses Django's only to join `atomic`."""
        if conn is not None or serving.get():
            return conn
        djangos, url = conf.connection(), self._database.given_url
        return djangos if url is None or djangos.in_atomic_block or url == conf.dsn() else None

    def _decorator(self, cls: type[TaskDefinition], name: Any, options: Mapping[str, Any]) -> Any:
        if callable(name):
            return super()._decorator(cls, name, options)
        define = super()._decorator(cls, name, options)
        return lambda handler: define(orm.as_handler(handler) if is_async(handler) else handler)
