"""PgQueuer on asyncpg and uvloop."""

import asyncio
import logging
import sys
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager

import asyncpg
import msgspec
import uvloop
from pgqueuer import AsyncpgDriver, AsyncpgPoolDriver, Job, Queries, QueueManager

from bench.drivers.handlers import CREATE_WRITTEN, EXTRA_ARGUMENTS, FAILURES, HANDLER
from bench.drivers.trial import trial

Handler = Callable[..., Awaitable[None]]
# PgQueuer leaves encoding to its user, so it gets the encoder that Leafwork uses.
encode, decode = msgspec.json.encode, msgspec.json.decode
all_ran = asyncio.Event()


@asynccontextmanager
async def connect() -> AsyncIterator[Queries]:
    size = trial.settings["connections"]
    if size == 1:
        conn = await asyncpg.connect(trial.address)
        yield Queries(AsyncpgDriver(conn))
        await conn.close()
    else:
        async with asyncpg.create_pool(trial.address, min_size=size, max_size=size) as pool:
            yield Queries(AsyncpgPoolDriver(pool))


async def add(client: Queries, numbers: range) -> None:
    types, payloads = trial.types, [encode({"number": number, **EXTRA_ARGUMENTS}) for number in numbers]
    priorities = list(numbers) if trial.inputs.priorities else [0] * len(numbers)
    await client.enqueue([types[number % len(types)] for number in numbers], payloads, priorities)


@asynccontextmanager
async def working(handler: Handler = HANDLER) -> AsyncIterator[QueueManager]:
    async def run(job: Job) -> None:
        try:
            await handler(**decode(job.payload))
        finally:
            if len(trial.seen) == trial.count:
                all_ran.set()

    concurrency = trial.inputs.concurrency
    batch = trial.settings.get("batch_size") or concurrency // trial.settings["batches_at_once"]
    async with connect() as queries:
        manager = QueueManager(queries)
        for type in trial.types:
            manager.entrypoint(type)(run)
        worker = asyncio.create_task(manager.run(batch_size=batch, max_concurrent_tasks=concurrency))
        yield manager
        manager.shutdown.set()
        await worker


async def until_empty(client: Queries) -> None:
    while await client.driver.fetch("select 1 from pgqueuer limit 1"):  # noqa: ASYNC110
        await asyncio.sleep(0.002)


async def drain(client: Queries, handler: Handler = HANDLER) -> None:
    await add(client, range(trial.count))
    async with AsyncExitStack() as stack:
        with trial.clock():
            manager = await stack.enter_async_context(working(handler))
            await all_ran.wait()
            # Shutting down flushes the buffered completions without waiting for their timer.
            manager.shutdown.set()
            await until_empty(client)
    assert len(await client.driver.fetch("select from pgqueuer_log where status = 'exception'")) == FAILURES


async def drain_writing(client: Queries) -> None:
    async def write(number: int) -> None:
        await client.driver.execute("insert into written values ($1)", number)
        trial.seen.append(number)

    await client.driver.execute(CREATE_WRITTEN)
    await drain(client, write)
    trial.seen = [row["number"] for row in await client.driver.fetch("select number from written")]


async def load(client: Queries) -> None:
    await add(client, range(trial.count))
    with trial.clock():
        await until_empty(client)


async def work() -> None:
    trial.wait_for_go()
    async with working():
        await asyncio.to_thread(sys.stdin.read)


async def read_back(client: Queries) -> None:
    rows = await client.driver.fetch("select payload from pgqueuer")
    trial.seen = [decode(row["payload"])["number"] for row in rows]


async def enqueue(client: Queries) -> None:
    numbers, chunk = range(trial.count), trial.settings["chunk"]
    starts = iter(numbers[::chunk])

    async def lane() -> None:
        for start in starts:
            await add(client, numbers[start : start + chunk])

    with trial.clock():
        await asyncio.gather(*(lane() for _ in range(trial.settings["connections"])))
    await read_back(client)


async def enqueue_one(client: Queries) -> None:
    with trial.clock():
        for number in range(trial.count):
            await client.enqueue("note", encode({"number": number}))
    await read_back(client)


async def produce(client: Queries) -> None:
    for [number] in trial.pace():
        await client.enqueue("note", encode({"number": number, "sent": time.monotonic()}))


async def consume() -> None:
    trial.wait_for_go()
    async with working():
        await all_ran.wait()


async def main() -> None:
    shape = globals()[trial.shape]
    if shape in (work, consume):
        await shape()
        return
    async with connect() as client:
        await client.install()
        await shape(client)


logging.disable(logging.ERROR if FAILURES else logging.NOTSET)
uvloop.run(main())
trial.report()
