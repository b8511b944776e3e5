"""Leafwork leaves the event loop, the signals and the connections of the program that calls it alone."""

import asyncio
import signal
import subprocess

import pytest
from sample import double, nap

from leafwork import testing

PATCH = "from gevent import monkey; monkey.patch_all()"

UNDER_GEVENT = """
import asyncio, sys, gevent
from sample import app, nap

app.configure(*sys.argv[1:])
waits = [gevent.spawn(app.enqueue(nap.job(0.2)).result, 30) for _ in range(3)]
print([wait.get() for wait in waits], asyncio.run(asyncio.sleep(0, "no loop is running")))
app.close()
"""

FORKING = """
import os, sys
from sample import app, nap

app.configure(*sys.argv[1:])
print(app.enqueue(nap.job(0.1)).result(30), flush=True)
if child := os.fork():
    os.waitpid(child, 0)
print(app.enqueue(nap.job(0.1)).result(30), flush=True)
app.close()
"""


@pytest.mark.parametrize(
    ("program", "output"),
    [
        (PATCH + UNDER_GEVENT, "[1, 1, 1] no loop is running\n"),
        (FORKING, "1\n1\n1\n"),
        (PATCH + FORKING, "1\n1\n1\n"),
    ],
    ids=["gevent", "fork", "fork under gevent"],
)
def test_a_host_can_wait_for_results_and_go_on(app, serve, spawn, program, output):
    serve(app)
    host = spawn("-c", program, app.dsn, app.schema, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    assert host.communicate(timeout=50) == (output, "")


def test_sync_calls_keep_the_threads_event_loop_and_its_signal_handlers(app, serve):
    with asyncio.Runner() as runner:
        loop = runner.get_loop()
        loop.add_signal_handler(signal.SIGTERM, (terminated := asyncio.Event()).set)
        handler = signal.getsignal(signal.SIGTERM)
        for work in lambda: testing.drain(app), lambda: app.work(drain=True):
            handle = app.enqueue(double.job(1))
            work()
            assert (handle.result(), asyncio.get_event_loop()) == (2, loop)
            assert signal.getsignal(signal.SIGTERM) is handler
        signal.raise_signal(signal.SIGTERM)
        runner.run(asyncio.wait_for(terminated.wait(), 10))


def test_a_sync_wait_works_inside_a_running_loop(app, serve):
    async def main():
        return app.enqueue(nap.job(0.1)).result(30)

    serve(app)
    assert asyncio.run(main()) == 1
