"""Installing and upgrading the schema, and checking for job-type collisions beforehand."""

import hashlib
from typing import Any

import msgspec
import psycopg

from leafwork.store import job_types
from leafwork.store.schema import Schema

LOCK_TIMEOUT = "10s"

_SCRIPT = """\
-- Brings Leafwork's schema {name} to revision {revision}, from nothing or from any earlier revision.
-- It is one statement, so it is atomic. Running it again changes nothing.
do $leafwork$
declare
  callers_path constant text := current_setting('search_path');
  callers_timeout constant text := current_setting('lock_timeout');
  callers_checks constant text := current_setting('check_function_bodies');
  installed record;
begin
  if current_setting('server_version_num')::integer < 140000 then
    raise exception using errcode = 'LW001', message =
      'Leafwork needs PostgreSQL 14 or later, not ' || current_setting('server_version') || '.';
  elsif getdatabaseencoding() <> 'UTF8' then
    raise exception using errcode = 'LW001', message =
      'Leafwork needs a database that can hold any text. Use UTF8, not ' || getdatabaseencoding() || '.';
  end if;
  perform pg_advisory_xact_lock(hashtextextended('{lock}', 0));
  -- Other sessions queue up behind a lock that this one waits for, so it must not wait long.
  set local lock_timeout = '{lock_timeout}';
  set local search_path = {quoted};
  set local check_function_bodies = off;
  -- `if not exists` would ask for the right to create schemas, which the owner of one need not have.
  if not exists (select from pg_namespace where nspname = '{name}') then
    create schema {quoted};
  end if;
  if not exists (select from pg_tables where schemaname = '{name}' and tablename = 'version') then
    create table version (
      only_row boolean primary key default true check (only_row),
      migrations integer not null,
      revision integer not null,
      digest text not null
    );
    insert into version values (true, 0, 0, '');
  end if;
  select * into installed from {quoted}.version;
  if installed.revision > {revision} then
    perform admits({revision});
  elsif (installed.migrations, installed.digest) <> ({count}, '{digest}') then
{steps}
    update version set (migrations, revision, digest) = ({count}, {revision}, '{digest}');
  end if;
  perform set_config('search_path', callers_path, true), set_config('lock_timeout', callers_timeout, true),
    set_config('check_function_bodies', callers_checks, true);
end $leafwork$;
"""


def _execute(source: str) -> str:
    return f"execute $step$\n{source}$step$;"


def script(schema: Schema) -> str:
    """What `migrate` runs, and `leafwork migrate --sql` prints."""
    migrations, definitions = schema.migrations(), schema.definitions()
    steps = [
        f"if installed.migrations < {number} then {_execute(source)} end if;"
        for number, source in enumerate(migrations, 1)
    ]
    return _SCRIPT.format(
        name=schema.name,
        quoted=schema.quoted,
        revision=schema.revision,
        lock=schema.channel("migrate"),
        lock_timeout=LOCK_TIMEOUT,
        count=len(migrations),
        digest=hashlib.sha256("".join(definitions).encode()).hexdigest(),
        steps="\n\n".join([*steps, *map(_execute, definitions)]),
    )


def _value(conn: psycopg.Connection[Any], query: str, *parameters: object) -> Any:
    return conn.execute(query.encode(), parameters or None).fetchall()[0][0]


def migrate(conn: psycopg.Connection[Any], schema: Schema) -> bool:
    """Brings the schema to this release's revision, in one transaction. Returns whether it changed."""
    with conn.transaction():
        conn.execute("set transaction isolation level read committed")
        conn.execute(script(schema).encode())
        return bool(_value(conn, f"select xmin = pg_current_xact_id()::xid from {schema.quoted}.version"))


def collisions_after_migration(conn: psycopg.Connection[Any], schema: Schema) -> list[job_types.Collision]:
    """The collisions with this release's reserved types, whichever release's schema is installed."""
    if not _value(conn, "select to_regclass(%s)", f"{schema.quoted}.job_type"):
        return []
    rows = _value(conn, job_types.listing(f"({schema.collisions()})"))
    return msgspec.convert(rows, list[job_types.Collision])
