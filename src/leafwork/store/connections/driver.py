"""Opening psycopg connections, running operations on them, and reading their errors."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, NamedTuple, TypeVar

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo
from psycopg.rows import tuple_row

from leafwork.errors import (
    ConfigurationError,
    DatabaseError,
    DatabaseUnavailable,
    LeafworkError,
    LockTimeout,
    SchemaError,
)
from leafwork.store.connections import urls
from leafwork.store.operation import Operation
from leafwork.store.schema import Schema

T = TypeVar("T")

# Nothing is prepared until `set_up` has found that no pooler is in between.
SETTINGS: dict[str, Any] = {"autocommit": True, "prepare_threshold": None, "client_encoding": "utf8"}

# With these, a peer that vanished is noticed in seconds rather than hours. The address's own values win.
_DEFAULTS: dict[str, Any] = {
    "fallback_application_name": "leafwork",
    "keepalives_idle": 10,
    "keepalives_interval": 3,
    "keepalives_count": 3,
    "tcp_user_timeout": 20_000,
}

_SESSION = "select current_setting('default_transaction_isolation') <> 'read committed', pg_backend_pid()"

_ON_REQUEST = sys.maxsize  # so a handler's own statements are never prepared behind its back

_NO_SCHEMA = {"3F000", "42883", "42704", "42P01"}
_WRONG_REVISION = "LW001"
_WRONG_ISOLATION = "LW002"
# Lost connections, lack of resources, shutdowns and timeouts, deadlocks, a read-only server.
_TRANSIENT_STATES = ("08", "53", "57", "40", "25006")


def tuned(dsn: str) -> str:
    # libpq reads this variable only for an address that gives no value, and has none for the other defaults.
    defaults = {**_DEFAULTS, "connect_timeout": os.environ.get("PGCONNECT_TIMEOUT") or 10}
    try:
        return make_conninfo("", **{**defaults, **conninfo_to_dict(dsn)})
    except (psycopg.Error, UnicodeError) as error:
        problem = _address_problem(dsn, str(error))
    # Raised out here, since the parser's error quotes the address, and would go along as the context.
    raise ConfigurationError(problem)


def _address_problem(dsn: str, parser_message: str) -> str:
    if found := re.match(r'invalid (?:URI query parameter:|connection option) "([\w.-]+)"', parser_message):
        advice = (
            "Say the same with sslmode, sslrootcert, sslcert and sslkey."
            if found[1].lower().startswith("ssl")
            else "Use libpq's name, or leave it out. A server's setting goes in options=-cNAME%3DVALUE."
        )
        return f"the database's address has the parameter {found[1]!r}, which libpq does not know. {advice}"
    if urls.is_postgres_url(dsn):
        return f"the database's URL cannot be read. {urls.ESCAPING_HINT}"
    return "the database's address is neither a postgresql:// URL, a libpq string nor embedded:PATH."


def without_password(dsn: str) -> tuple[str, str]:
    """The address, and the password that it held."""
    parts = conninfo_to_dict(tuned(dsn))
    return make_conninfo("", **{**parts, "password": None}), str(parts.get("password", ""))


class Report(NamedTuple):
    """What the server said of an error, whichever driver heard it."""

    sqlstate: str | None
    message: str | None
    context: str | None


def explain(error: Report, schema: Schema) -> LeafworkError | None:
    """The errors that are about Leafwork itself, on whichever connection they happen."""
    if error.sqlstate == _WRONG_ISOLATION:
        return ConfigurationError(error.message)
    if error.sqlstate == _WRONG_REVISION:
        return SchemaError(error.message)
    # An error with a context comes from inside a function, which therefore exists.
    if error.sqlstate in _NO_SCHEMA and not error.context:
        return SchemaError(
            f"schema {schema.name} is not installed in this database, or belongs to another release of "
            "Leafwork. Run `leafwork migrate`."
        )
    return None


def translate(error: psycopg.Error, schema: Schema) -> LeafworkError:
    text = error.diag.message_primary or " ".join(str(error).split())
    lost = error.sqlstate is None and isinstance(error, psycopg.OperationalError | psycopg.InterfaceError)
    if error.sqlstate == "55P03":
        return LockTimeout(f"another transaction is in the way: {text}")
    if lost or (error.sqlstate or "").startswith(_TRANSIENT_STATES):
        return DatabaseUnavailable(f"the database is not available: {text}")
    return explain(Report(error.sqlstate, text, error.diag.context), schema) or DatabaseError(text)


@contextmanager
def own_errors(schema: Schema) -> Iterator[None]:
    try:
        yield
    except psycopg.Error as error:
        raise translate(error, schema) from error


def connect(dsn: str) -> psycopg.Connection[Any]:
    return psycopg.connect(tuned(dsn), **SETTINGS)


def _prepare_if_direct(conn: psycopg.BaseConnection[Any], server_process: int) -> None:
    # A pooler, which may not follow prepared statements, gives its clients process ids of its own.
    if server_process == conn.info.backend_pid:
        conn.prepare_threshold = _ON_REQUEST


def set_up(conn: psycopg.Connection[Any]) -> None:
    """Readies a connection that Leafwork has opened. Its functions must see what was committed while they
    waited for a lock, so a stricter default isolation is overridden."""
    [(stricter, server_process)] = conn.execute(_SESSION).fetchall()
    _prepare_if_direct(conn, server_process)
    if stricter:
        conn.isolation_level = psycopg.IsolationLevel.READ_COMMITTED


async def aset_up(conn: psycopg.AsyncConnection[Any]) -> None:
    [(stricter, server_process)] = await (await conn.execute(_SESSION)).fetchall()
    _prepare_if_direct(conn, server_process)
    if stricter:
        await conn.set_isolation_level(psycopg.IsolationLevel.READ_COMMITTED)


def transaction_if_pinned(conn: psycopg.BaseConnection[Any]) -> Any:
    """A pinned level is asked for in each transaction, since a setting would stay behind in a pooler."""
    return conn.transaction() if conn.isolation_level else nullcontext()  # type: ignore[attr-defined]


def _prepares(conn: psycopg.BaseConnection[Any]) -> bool | None:
    """None leaves it to the settings of a caller's connection."""
    return conn.prepare_threshold == _ON_REQUEST or None


def execute(conn: psycopg.Connection[Any], schema: Schema, operation: Operation[T]) -> T:
    cursor = psycopg.RawCursor(conn, row_factory=tuple_row)
    cursor.execute(schema.gated(operation.expression).encode(), operation.parameters, prepare=_prepares(conn))
    return operation.answer(cursor.fetchall()[0][0])


async def aexecute(conn: psycopg.AsyncConnection[Any], schema: Schema, operation: Operation[T]) -> T:
    cursor = psycopg.AsyncRawCursor(conn, row_factory=tuple_row)
    await cursor.execute(
        schema.gated(operation.expression).encode(), operation.parameters, prepare=_prepares(conn)
    )
    return operation.answer((await cursor.fetchall())[0][0])
