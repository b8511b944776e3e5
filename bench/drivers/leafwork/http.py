"""A client of `leafwork serve`. It shares the machine with the server, so it is kept lean."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

import msgspec
import uvloop

from bench.drivers.leafwork import app
from bench.servers.leafwork import serving

JOBS_A_REQUEST = 100
LANES = 8


class Arguments(msgspec.Struct):
    number: int


class Job(msgspec.Struct):
    id: str
    token: str
    args: Arguments


class Activated(msgspec.Struct):
    jobs: list[Job]


@dataclass
class Connection:
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter
    headers: str

    async def post(self, path: str, body: object, answer: Any = Any) -> Any:
        data = msgspec.json.encode(body)
        self.writer.write(f"POST {path} HTTP/1.1\r\n{self.headers}{len(data)}\r\n\r\n".encode() + data)
        head = await self.reader.readuntil(b"\r\n\r\n")
        if head.startswith(b"HTTP/1.1 204"):
            return None
        content = await self.reader.readexactly(int(re.findall(rb"content-length: (\d+)", head)[0]))
        assert head.startswith(b"HTTP/1.1 2"), content
        return msgspec.json.decode(content, type=answer)


@dataclass
class Server:
    url: str
    token: str

    def in_lanes(self, lane: Callable[[Connection], Awaitable[None]], lanes: int = LANES) -> None:
        """Runs `lane` concurrently, once on each of several connections."""
        address = urlsplit(self.url)
        headers = f"Host: {address.netloc}\r\nAuthorization: Bearer {self.token}\r\n"
        headers += "Content-Type: application/json\r\nContent-Length: "

        async def one() -> None:
            reader, writer = await asyncio.open_connection(address.hostname, address.port)
            with closing(writer):
                await lane(Connection(reader, writer, headers))

        async def together() -> None:
            await asyncio.gather(*(one() for _ in range(lanes)))

        uvloop.run(together())


@contextmanager
def served() -> Iterator[Server]:
    with serving(app.url) as (url, token):
        yield Server(url, token)
