"""One App across forks, threads and event loops."""

import asyncio
import subprocess
from concurrent.futures import ThreadPoolExecutor

from sample import double

FORKING = """
import asyncio, multiprocessing, sys
from sample import app, double

def use(n):
    handle = asyncio.run(app.aenqueue(double.job(n)))
    return handle.result(30) + app.enqueue(double.job(n)).result(30)

app.configure(*sys.argv[1:])
before = use(100)
with multiprocessing.get_context("fork").Pool(3) as pool:
    print(before, pool.map(use, range(9)), use(100))
"""


def test_an_app_that_was_used_before_a_fork_works_on_both_sides(app, serve, spawn):
    serve(app)
    process = spawn("-c", FORKING, app.dsn, app.schema, stdout=subprocess.PIPE)
    assert process.communicate(timeout=100)[0] == f"400 {[4 * n for n in range(9)]} 400\n"


def test_many_threads_and_event_loops_share_a_small_pool(app, new_app, serve):
    serve(app)
    shared = new_app(app.dsn, app.schema, pool_size=2)

    async def use(n):
        return await (await shared.aenqueue(double.job(n))).aresult(30)

    with ThreadPoolExecutor(16) as pool:
        results = pool.map(
            lambda n: asyncio.run(use(n)) + shared.enqueue(double.job(n)).result(30), range(100)
        )
    assert list(results) == [4 * n for n in range(100)]
