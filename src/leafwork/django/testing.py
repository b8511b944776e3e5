"""Running the project's jobs inside a Django test."""

from collections.abc import Collection
from contextlib import ExitStack

from django.db import connections

from leafwork import testing
from leafwork.django import app, conf, orm
from leafwork.jobs.options import Duration


def drain(*, ahead: Duration | None = None, types: Collection[str] = ()) -> int:
    """`leafwork.testing.drain` on Django's connections, so that jobs see what the test has not committed."""
    with ExitStack() as stack:
        stack.callback(orm.test_connections.reset, orm.test_connections.set(tuple(connections.all())))
        for connection in orm.test_connections.get():
            connection.inc_thread_sharing()
            stack.callback(connection.dec_thread_sharing)
        return testing.drain(app, conf.connection(), ahead=ahead, types=types)
