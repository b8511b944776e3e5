"""Enqueueing through each interface, from one client: all at once, or each in its own transaction."""

from typing import Any

import msgspec
import psycopg
import uvloop

from bench.drivers.handlers import EXTRA_ARGUMENTS
from bench.drivers.leafwork import app, http
from bench.drivers.leafwork.draining import declare
from bench.drivers.trial import trial

NUMBERS = range(trial.count)


def _sync(task: Any, bulk: bool) -> None:
    with trial.clock():
        if bulk:
            app.enqueue_many([task.job(number, **EXTRA_ARGUMENTS) for number in NUMBERS])
        else:
            for number in NUMBERS:
                app.enqueue(task.job(number))


def _async(task: Any, bulk: bool) -> None:
    async def send() -> None:
        with trial.clock():
            if bulk:
                await app.aenqueue_many([task.job(number) for number in NUMBERS])
            else:
                for number in NUMBERS:
                    await app.aenqueue(task.job(number))

    uvloop.run(send())


def _conn(task: Any, bulk: bool) -> None:
    with psycopg.connect(app.dsn) as conn, trial.clock():
        if bulk:
            app.enqueue_many([task.job(number) for number in NUMBERS], conn=conn)
            conn.commit()
        else:
            for number in NUMBERS:
                app.enqueue(task.job(number), conn=conn)
                conn.commit()


def _sql(task: Any, bulk: bool) -> None:
    call = "leafwork.enqueue('note', json_build_object('number', {}))"
    with psycopg.connect(app.dsn, autocommit=True) as conn, trial.clock():
        if bulk:
            conn.execute(f"select count({call.format('n')}) from generate_series(0, %s) n", [NUMBERS[-1]])
        else:
            for number in NUMBERS:
                conn.execute(f"select {call.format('%s::integer')}", [number])


def _http(task: Any, bulk: bool) -> None:
    async def send(connection: http.Connection) -> None:
        jobs = [{"type": task.name, "args": {"number": number}} for number in NUMBERS]
        if bulk:
            await connection.post("/api/v1/jobs/batch", {"jobs": jobs}, msgspec.Raw)
        else:
            for job in jobs:
                await connection.post("/api/v1/jobs", job)

    with http.served() as server, trial.clock():
        server.in_lanes(send, lanes=1)


WAYS = {"sync": _sync, "async": _async, "conn": _conn, "sql": _sql, "http": _http}


def enqueue(bulk: bool = True) -> None:
    [task] = declare()
    WAYS[trial.inputs.way](task, bulk)
    # Running the jobs is the public way to see that each was stored.
    app.work(drain=True)


def enqueue_one() -> None:
    enqueue(bulk=False)
