"""One PostgreSQL server, with one set of settings, for every contender."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

import psycopg
from psycopg.conninfo import conninfo_to_dict

from bench.servers import Database
from leafwork.embedded import EmbeddedServer, find_binaries

MAJOR_VERSION = 18
SETTINGS = {
    "fsync": "on",
    "synchronous_commit": "on",
    "shared_buffers": "1GB",
    "max_wal_size": "4GB",  # Large enough that no trial triggers a checkpoint.
    # The embedded server is tuned for Leafwork. These put autovacuum and the planner back to stock.
    "autovacuum_naptime": "1min",
    "autovacuum_vacuum_cost_limit": "-1",
    "random_page_cost": "4",
    "jit": "off",  # Compiling only slows a queue's short statements, whoever wrote them.
}
REPORTED = ("fsync", "synchronous_commit", "shared_buffers")


class Postgres:
    def __init__(self, dsn: str) -> None:
        self._dsn = dsn
        in_force = ", ".join(f"{name}={self._show(name)}" for name in REPORTED)
        self.description = f"PostgreSQL {self._show('server_version')} ({in_force})"

    @contextmanager
    def fresh_database(self) -> Iterator[Database]:
        parameters = conninfo_to_dict(self._dsn, dbname="trial")
        # A URL, because asyncpg and node-postgres do not read libpq's key=value form.
        url = f"postgresql:///{parameters.pop('dbname')}?{urlencode(parameters, quote_via=quote)}"

        def settle(preloaded: bool) -> None:
            # Statistics taken from empty tables would mislead the planner once they fill.
            if preloaded:
                _execute(url, "vacuum analyze")
            _execute(url, "checkpoint")

        _execute(self._dsn, "create database trial")
        try:
            yield Database(url, settle)
        finally:
            _execute(self._dsn, "drop database trial with (force)")

    def _show(self, name: str) -> str:
        return str(_execute(self._dsn, f"show {name}"))


@contextmanager
def start(folder: Path) -> Iterator[Postgres]:
    os.environ["LEAFWORK_POSTGRES_BIN"] = str(find_binaries(MAJOR_VERSION))
    with EmbeddedServer(folder) as dsn:
        for name, value in SETTINGS.items():
            _execute(dsn, f"alter system set {name} = '{value}'")
    # shared_buffers is read only at start.
    with EmbeddedServer(folder) as dsn:
        yield Postgres(dsn)


def _execute(dsn: str, statement: str) -> Any:
    with psycopg.connect(dsn, autocommit=True) as conn:
        cursor = conn.execute(statement.encode())
        return cursor.fetchall()[0][0] if cursor.description else None
