"""The health check of `leafwork worker`."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from leafwork.errors import ConfigurationError

REQUEST_TIMEOUT = 5.0


class Health(NamedTuple):
    serving: int
    processes: int
    troubles: list[str]


async def listen(address: tuple[str, int], health: Callable[[], Health]) -> asyncio.Server:
    """Answers any HTTP request, with 200 if a process serves and otherwise with 503."""

    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(OSError, EOFError, asyncio.LimitOverrunError):
            await asyncio.wait_for(reader.readuntil(b"\r\n\r\n"), REQUEST_TIMEOUT)
            serving, processes, troubles = health()
            lines = [f"{serving} of {processes} worker processes serve", *troubles]
            body = "".join(f"{line}\n" for line in lines).encode()
            head = (
                f"HTTP/1.1 {'200 OK' if serving else '503 Service Unavailable'}\r\n"
                f"Content-Type: text/plain; charset=utf-8\r\nContent-Length: {len(body)}\r\nConnection: close"
            )
            writer.write(f"{head}\r\n\r\n".encode() + body)
        writer.close()

    try:
        return await asyncio.start_server(answer, *address)
    except OSError as error:
        raise ConfigurationError(f"the health check cannot listen: {error}") from None
