"""Running an operation on a caller's connection, inside the caller's transaction.

The driver's own errors pass through unchanged, since the caller's code for retries expects those.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeVar

import psycopg

from leafwork.errors import ConfigurationError
from leafwork.store import connections
from leafwork.store.operation import Operation
from leafwork.store.schema import Schema

T = TypeVar("T")


@contextmanager
def _schema_errors(schema: Schema) -> Iterator[None]:
    try:
        yield
    except psycopg.Error as error:
        if explained := connections.explain(error, schema):
            raise explained from error
        raise


def _unsupported(conn: object, wanted: str) -> ConfigurationError:
    return ConfigurationError(
        f"conn= must be a {wanted} here, not {type(conn).__module__}.{type(conn).__qualname__}. "
        "Calls that start with `a`, such as aenqueue, take async connections, and the others sync ones."
    )


def run(conn: object, schema: Schema, operation: Operation[T]) -> T:
    if not isinstance(conn, psycopg.Connection):
        raise _unsupported(conn, "psycopg.Connection")
    with _schema_errors(schema):
        return connections.execute(conn, schema, operation)


async def arun(conn: object, schema: Schema, operation: Operation[T]) -> T:
    if not isinstance(conn, psycopg.AsyncConnection):
        raise _unsupported(conn, "psycopg.AsyncConnection")
    with _schema_errors(schema):
        return await connections.aexecute(conn, schema, operation)
