"""A proxy on loopback, in a process of its own, that adds a network's latency to PostgreSQL.

While it runs, anyone on this machine can reach the benchmark's server through it.
"""

import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from queue import SimpleQueue
from threading import Thread
from urllib.parse import parse_qsl, urlsplit


@contextmanager
def delayed(url: str, round_trip: float) -> Iterator[str]:
    """Gives a URL for the same database, with so many seconds added to each round trip."""
    if not round_trip:
        yield url
        return
    parts = urlsplit(url)
    given = dict(parse_qsl(parts.query))
    target = f"{given['host']}/.s.PGSQL.{given.get('port', 5432)}"
    with subprocess.Popen(
        [sys.executable, __file__, target, str(round_trip)], stdout=subprocess.PIPE
    ) as proxy:
        try:
            yield f"postgresql://{given['user']}@127.0.0.1:{int(proxy.stdout.readline())}{parts.path}"
        finally:
            proxy.kill()


# Threads, because an event loop's timers are no finer than a millisecond.
def _relay(source: socket.socket, sink: socket.socket, delay: float) -> None:
    """Keeps reading while earlier bytes wait, so that it adds latency without limiting bandwidth."""
    in_flight: SimpleQueue[tuple[float, bytes]] = SimpleQueue()

    def receive() -> None:
        with suppress(OSError):
            while data := source.recv(1 << 18):
                in_flight.put((time.monotonic() + delay, data))
        in_flight.put((0, b""))

    def deliver() -> None:
        with suppress(OSError):
            for due, data in iter(in_flight.get, (0, b"")):
                time.sleep(max(0, due - time.monotonic()))
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)

    for half in receive, deliver:
        Thread(target=half, daemon=True).start()


def _serve(target: str, round_trip: float) -> None:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        print(listener.getsockname()[1], flush=True)
        while True:
            client, _ = listener.accept()
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            server = socket.socket(socket.AF_UNIX)
            server.connect(target)
            _relay(client, server, round_trip / 2)
            _relay(server, client, round_trip / 2)


if __name__ == "__main__":
    _serve(sys.argv[1], float(sys.argv[2]))
