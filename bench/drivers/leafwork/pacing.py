"""A producer that enqueues at a fixed rate, and the worker that waits for it in another process."""

import math
import time
from threading import Thread

import psycopg

from bench.drivers.leafwork import app
from bench.drivers.leafwork.draining import declare
from bench.drivers.trial import SETTLING, trial
from bench.metrics import Mark

SCHEMA_SIZE = """select sum(pg_total_relation_size(oid))::bigint from pg_class
where relnamespace = 'leafwork'::regnamespace and relkind = 'r'"""


def produce() -> None:
    [task] = declare()
    for numbers in trial.pace():
        sent = time.monotonic()
        if trial.inputs.batch == 1:
            app.enqueue(task.job(numbers[0], sent))
        else:
            app.enqueue_many([task.job(number, sent) for number in numbers])


def consume() -> None:
    declare()
    worker = app.worker()

    def watch() -> None:
        try:
            _leave_marks() if trial.inputs.period else _wait_for_jobs()
        finally:
            worker.stop()

    trial.wait_for_go()
    Thread(target=watch, daemon=True).start()
    worker.run()


def _wait_for_jobs(until: float = math.inf) -> None:
    while len(trial.seen) < trial.count and (left := until - time.monotonic()) > 0:
        time.sleep(min(left, 0.1))


def _leave_marks() -> None:
    start, period = time.monotonic() + SETTLING, trial.inputs.period
    periods = round(trial.count / trial.inputs.batch * trial.inputs.gap / period)
    with psycopg.connect(app.dsn, autocommit=True) as conn:
        # The last period lasts until every job has started.
        for end in [*(start + period * n for n in range(1, periods)), math.inf]:
            _wait_for_jobs(until=end)
            seconds, started = time.monotonic() - start, len(trial.seen)
            [(disk,)] = conn.execute(SCHEMA_SIZE)
            trial.marks.append(Mark(seconds, started, trial.memory("VmRSS"), disk))
