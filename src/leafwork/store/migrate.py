"""Installing and upgrading the schema, and the check that may run before either."""

import hashlib
from typing import Any

import msgspec
import psycopg

from leafwork.errors import SchemaError
from leafwork.store import job_types
from leafwork.store.schema import Schema

LOCK_TIMEOUT = "10s"

_PREPARE = """
create table if not exists version (
  only_row boolean primary key default true check (only_row),
  migrations integer not null,
  revision integer not null,
  digest text not null
);
insert into version values (true, 0, 0, '') on conflict do nothing
"""


def _value(conn: psycopg.Connection[Any], query: str, *parameters: object) -> Any:
    return conn.execute(query.encode(), parameters or None).fetchall()[0][0]


def _has_table(conn: psycopg.Connection[Any], schema: Schema, table: str) -> bool:
    query = "select count(*) from pg_tables where schemaname = %s and tablename = %s"
    return bool(_value(conn, query, schema.name, table))


def _check_server(conn: psycopg.Connection[Any]) -> None:
    if conn.info.server_version < 14_0000:
        raise SchemaError(f"Leafwork needs PostgreSQL 14 or later, not {conn.info.server_version // 10000}.")
    if (encoding := conn.info.parameter_status("server_encoding")) not in ("UTF8", "SQL_ASCII"):
        raise SchemaError(f"Leafwork needs a database that can hold any text. Use UTF8, not {encoding}.")


def migrate(conn: psycopg.Connection[Any], schema: Schema) -> bool:
    """Brings the schema to this release's revision, in one transaction. Returns whether it changed."""
    _check_server(conn)
    migrations, definitions = schema.migrations(), schema.definitions()
    digest = hashlib.sha256("".join(definitions).encode()).hexdigest()
    with conn.transaction():
        conn.execute("set transaction isolation level read committed")
        conn.execute("select pg_advisory_xact_lock(hashtextextended(%s, 0))", [schema.channel("migrate")])
        # Other sessions queue up behind a lock that this one waits for, so it must not wait long.
        conn.execute(f"set local lock_timeout = '{LOCK_TIMEOUT}'".encode())
        conn.execute(
            f"set local search_path = {schema.quoted}; set local check_function_bodies = off".encode()
        )
        # `if not exists` would ask for the right to create schemas, which the owner of one need not have.
        if not _value(conn, "select count(*) from pg_namespace where nspname = %s", schema.name):
            conn.execute(f"create schema {schema.quoted}".encode())
        if not _has_table(conn, schema, "version"):
            conn.execute(_PREPARE)
        applied, revision, installed = conn.execute(
            "select migrations, revision, digest from version"
        ).fetchall()[0]
        if revision > schema.revision:
            conn.execute("select admits(%s)", [schema.revision])
            return False
        if (applied, installed) == (len(migrations), digest):
            return False
        for script in *migrations[applied:], *definitions:
            conn.execute(script.encode())
        conn.execute(
            "update version set (migrations, revision, digest) = (%s, %s, %s)",
            [len(migrations), schema.revision, digest],
        )
    return True


def foreseen_collisions(conn: psycopg.Connection[Any], schema: Schema) -> list[job_types.Collision]:
    """The collisions with this release's reserved types, whichever release's schema is installed."""
    if not _has_table(conn, schema, "job_type"):
        return []
    rows = _value(conn, job_types.listing(f"({schema.collisions()})"))
    return msgspec.convert(rows, list[job_types.Collision])
