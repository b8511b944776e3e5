"""Running a server on a port of its own."""

import socket
from collections.abc import Callable

import uvicorn

from leafwork.errors import ConfigurationError
from leafwork.server.application import Server
from leafwork.server.dashboard.rendering import compile_templates

SHUTDOWN_TIMEOUT = 10  # seconds for the requests under way, after a signal


def listen(host: str, port: int) -> socket.socket:
    if not host or not host.isprintable():
        raise ConfigurationError(f"{host!r} is no host. To listen on every address, say --host 0.0.0.0.")
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except (OSError, OverflowError) as error:
        raise ConfigurationError(
            f"cannot listen on {host} port {port} ({error}). Choose another with --host or --port."
        ) from None
    # Connections inherit this. Without it, on asyncio's own loop, a body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def address_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}/" if ":" in host else f"http://{host}:{port}/"


def run(server: Server, listener: socket.socket, started: Callable[[], object]) -> None:
    """Serves until SIGINT or SIGTERM."""
    compile_templates()

    class Uvicorn(uvicorn.Server):
        async def startup(self, sockets: list[socket.socket] | None = None) -> None:
            await super().startup(sockets)
            started()

        async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
            # Uvicorn waits for every request to be answered, so the long polls are ended first.
            await server.aclose()
            await super().shutdown(sockets)

        def handle_exit(self, sig: int, frame: object) -> None:
            # Uvicorn's own would raise the signal again afterwards, before the caller has cleaned up.
            self.force_exit, self.should_exit = self.should_exit, True

    config = uvicorn.Config(
        server,
        ws="none",
        log_config=None,
        log_level="warning",
        access_log=False,  # it would record the token of a sign-in link
        server_header=False,
        timeout_keep_alive=75,  # longer than clients and proxies keep an idle connection, so they close first
        timeout_graceful_shutdown=SHUTDOWN_TIMEOUT,
    )
    Uvicorn(config).run([listener])
