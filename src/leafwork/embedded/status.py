"""What a server says about itself in postmaster.pid, and whether it answers."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from leafwork.embedded.initdb import SUPERUSER


@dataclass(frozen=True)
class Status:
    data: Path
    port: str
    sockets: Path
    is_ready: bool

    @classmethod
    def read(cls, data: Path) -> Self | None:
        """None while the file is absent or still being written."""
        try:
            lines = os.fsdecode((data / "postmaster.pid").read_bytes()).split("\n")
            _pid, folder, _started, port, sockets, _address, _memory, state, *_ = lines
        except (FileNotFoundError, ValueError):
            return None
        return cls(Path(folder), port, Path(sockets), state.strip() == "ready")

    @property
    def has_socket(self) -> bool:
        return (self.sockets / f".s.PGSQL.{self.port}").exists()

    @property
    def dsn(self) -> str:
        from psycopg.conninfo import make_conninfo

        return make_conninfo(host=str(self.sockets), port=self.port, user=SUPERUSER, dbname="postgres")

    def answers(self) -> bool:
        import psycopg

        if not self.is_ready:
            return False
        dsn = f"{self.dsn} connect_timeout=2"
        try:
            psycopg.connect(dsn).close()
        except psycopg.errors.ConnectionTimeout:
            return False
        except psycopg.OperationalError:
            # A server with no free connection counts as up, and one in recovery does not. A ping tells.
            # It holds the GIL while it waits, which is why it is not sent after a timeout.
            return psycopg.pq.PGconn.ping(dsn.encode()) == psycopg.pq.Ping.OK
        return True
