"""One PostgreSQL server of a run. It has a socket file, and listens on TCP only inside the run's network."""

import os
import shutil
import signal
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import psycopg
from psycopg.conninfo import make_conninfo

from leafwork.embedded import find_binaries
from leafwork.embedded.account import Account
from leafwork.embedded.initdb import SUPERUSER
from soak.network import Network

Connection = psycopg.Connection[Any]

LONGEST_OUTAGE = 120.0
POLL = 0.02
SLOT = "standby"


class Postgres:
    def __init__(
        self, data: Path, sockets: Path, port: int, account: Account, network: Network | None
    ) -> None:
        self.port = port
        self.log = data.with_suffix(".log")
        self._data, self._sockets, self._account, self._network = data, sockets, account, network
        self._dsn = make_conninfo(host=str(sockets), port=port, user=SUPERUSER, dbname="postgres")
        self._binaries = find_binaries()
        self._thread = threading.Thread()  # alive for as long as the postmaster is

    def connect(self) -> Connection:
        return psycopg.connect(self._dsn, autocommit=True)

    def start(self) -> None:
        """Returns when it accepts connections. It refuses to start while a killed server's backends exist."""
        deadline = time.monotonic() + LONGEST_OUTAGE
        while True:
            if not self._thread.is_alive():
                self._thread = threading.Thread(target=self._serve, daemon=True)
                self._thread.start()
            try:
                return self.connect().close()
            except psycopg.OperationalError:
                if time.monotonic() > deadline:
                    raise
                time.sleep(POLL)

    def _serve(self) -> None:
        options = ["-p", str(self.port), "-k", str(self._sockets), "-h", "0.0.0.0" if self._network else ""]
        if self._network:
            self._network.enter_server_namespace()
        with self.log.open("ab") as log:
            self._account.run([self._binaries / "postgres", "-D", self._data, *options], stderr=log)

    def crash(self, how: signal.Signals) -> None:
        """Returns when the postmaster has ended."""
        pids = [self._postmaster()]
        # The postmaster forwards SIGQUIT but cannot forward SIGKILL, so then each backend is killed as well.
        if how == signal.SIGKILL:
            with self.connect() as conn:
                others = "select pid from pg_stat_activity where pid <> pg_backend_pid()"
                pids += [pid for (pid,) in conn.execute(others)]
        for pid in pids:
            with suppress(ProcessLookupError):
                os.kill(pid, how)
        self._thread.join()

    def follow(self, primary: "Postgres") -> None:
        """Replaces its data with a copy of the primary's, and starts as its standby."""
        shutil.rmtree(self._data, ignore_errors=True)
        self._account.make_private_folder(self._data)
        options = ["--write-recovery-conf", "--create-slot", f"--slot={SLOT}", "--checkpoint=fast"]
        options += ["--no-sync", "--no-manifest", f"--dbname={primary._dsn}", f"--pgdata={self._data}"]
        self._account.run([self._binaries / "pg_basebackup", *options], check=True)
        self.start()

    def _postmaster(self) -> int:
        return int((self._data / "postmaster.pid").read_text().split()[0])

    def close(self) -> None:
        # Repeated, since a server that has only just been started has no pid file or ignores the signal.
        while self._thread.is_alive():
            with suppress(FileNotFoundError, IndexError, ProcessLookupError):
                os.kill(self._postmaster(), signal.SIGQUIT)
            self._thread.join(0.2)
