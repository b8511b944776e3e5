"""PgQueuer on asyncpg and uvloop."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

import asyncpg
import msgspec
import uvloop
from pgqueuer import AsyncpgDriver, AsyncpgPoolDriver, Job, Queries, QueueManager

from bench.drivers.trial import Trial

trial = Trial.from_command_line()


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


async def load(queries: Queries, numbers: range) -> None:
    # PgQueuer leaves encoding to its user, so it gets the encoder that Leafwork uses.
    payloads = [msgspec.json.encode({"number": number}) for number in numbers]
    await queries.enqueue(["note"] * len(numbers), payloads, [0] * len(numbers))


async def drain(client: Queries) -> None:
    await load(client, range(trial.count))
    all_ran = asyncio.Event()

    async def note(job: Job) -> None:
        trial.seen.append(msgspec.json.decode(job.payload)["number"])
        if len(trial.seen) == trial.count:
            all_ran.set()

    async with AsyncExitStack() as stack:
        with trial.clock():
            manager = QueueManager(await stack.enter_async_context(connect()))
            manager.entrypoint("note")(note)
            worker = asyncio.create_task(manager.run(batch_size=trial.settings["batch_size"]))
            await all_ran.wait()
            # Shutting down flushes the buffered completions without waiting for their timer.
            manager.shutdown.set()
            while await client.driver.fetch("select 1 from pgqueuer limit 1"):  # noqa: ASYNC110
                await asyncio.sleep(0.002)
        await worker


async def enqueue(client: Queries) -> None:
    numbers, chunk = range(trial.count), trial.settings["chunk"]
    starts = iter(numbers[::chunk])

    async def lane() -> None:
        for start in starts:
            await load(client, numbers[start : start + chunk])

    with trial.clock():
        await asyncio.gather(*(lane() for _ in range(trial.settings["connections"])))
    rows = await client.driver.fetch("select payload from pgqueuer")
    trial.seen = [msgspec.json.decode(row["payload"])["number"] for row in rows]


async def main() -> None:
    async with connect() as client:
        await client.install()
        await {"drain": drain, "enqueue": enqueue}[trial.shape](client)


uvloop.run(main())
trial.report()
