"""A worker that pulls from `leafwork serve`. It shares the machine with the server, so it is kept lean."""

import asyncio
import re
from typing import Any
from urllib.parse import urlsplit

import msgspec
import uvloop

JOBS_A_REQUEST = 100
CONNECTIONS = 8


class Arguments(msgspec.Struct):
    number: int


class Job(msgspec.Struct):
    id: str
    token: str
    args: Arguments


class Answer(msgspec.Struct):
    jobs: list[Job] = []
    accepted: list[str] = []


def drain(url: str, token: str, type: str) -> list[int]:
    """Returns the number of each job, once the last completion has been accepted."""

    async def lanes() -> list[list[int]]:
        return await asyncio.gather(*(_lane(url, token, type) for _ in range(CONNECTIONS)))

    return [number for lane in uvloop.run(lanes()) for number in lane]


async def _lane(url: str, token: str, type: str) -> list[int]:
    address = urlsplit(url)
    reader, writer = await asyncio.open_connection(address.hostname, address.port)

    async def call(verb: str, body: Any) -> Answer:
        data = msgspec.json.encode(body)
        head = f"POST /api/v1/jobs/{verb} HTTP/1.1\r\nHost: {address.netloc}\r\nAuthorization: Bearer {token}"
        writer.write(f"{head}\r\nContent-Length: {len(data)}\r\n\r\n".encode() + data)
        [length] = re.findall(rb"content-length: (\d+)", await reader.readuntil(b"\r\n\r\n"))
        return msgspec.json.decode(await reader.readexactly(int(length)), type=Answer)

    numbers = []
    while jobs := (await call("activate", {"types": [type], "max": JOBS_A_REQUEST})).jobs:
        numbers += [job.args.number for job in jobs]
        answer = await call("complete", {"jobs": [{"id": job.id, "token": job.token} for job in jobs]})
        if len(answer.accepted) < len(jobs):
            raise RuntimeError("the server did not accept every completion")
    writer.close()
    return numbers
