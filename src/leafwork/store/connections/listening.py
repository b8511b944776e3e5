"""A sync connection that listens to one topic, for a thread that must not run an event loop."""

import os
import select
import socket
from typing import Any, TypeVar

import psycopg

from leafwork.store.connections import driver
from leafwork.store.connections.database import Database
from leafwork.store.operation import Operation

T = TypeVar("T")


class ListeningConnection:
    """It connects when it has an operation to run, and again after an error. Notifications may be missed
    in between, and behind a pooler there are none."""

    def __init__(self, database: Database, topic: str) -> None:
        self._database, self._channel = database, database.schema.channel(topic)
        self._conn: psycopg.Connection[Any] | None = None
        self._payloads: list[str] = []
        self._pid = os.getpid()

    def run(self, operation: Operation[T]) -> T:
        try:
            with driver.translating_errors(self._database.schema):
                conn = self._conn or self._connect()
                with driver.transaction_if_needed(conn):
                    return driver.execute(conn, self._database.schema, operation)
        except BaseException:
            self.close()
            raise

    def poll_interval(self, usual: float) -> float:
        return driver.poll_interval(self._conn, usual)

    def _connect(self) -> psycopg.Connection[Any]:
        self._conn = conn = driver.connect(self._database.dsn())
        driver.set_up(conn)
        if driver.is_direct(conn):
            conn.add_notify_handler(lambda notice: self._payloads.append(notice.payload))
            conn.execute(f'listen "{self._channel}"'.encode())
        return conn

    def wait(self, seconds: float | None, interrupt: socket.socket) -> list[str]:
        """Gives the payloads that have arrived. Without any, it waits until `interrupt` can be read."""
        poller = select.poll()
        poller.register(interrupt.fileno(), select.POLLIN)
        if self._conn:
            poller.register(self._conn.fileno(), select.POLLIN)
        if not self._payloads:
            poller.poll(None if seconds is None else max(seconds, 0) * 1000)
        if os.getpid() != self._pid:  # a greenlet lives on in a forked child, but the socket is the parent's
            self._conn = None
        if self._conn:
            try:
                self._conn.pgconn.consume_input()
                while notice := self._conn.pgconn.notifies():
                    self._payloads.append(notice.extra.decode())
            except psycopg.OperationalError:
                self.close()
        payloads, self._payloads = self._payloads, []
        return payloads

    def close(self) -> None:
        if self._conn:
            self._conn.close()
            self._conn = None
