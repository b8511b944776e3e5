"""The gateway by itself, as a protocol would use it."""

import asyncio

import pytest
from drawing import model, script

from leafwork import NotFound
from leafwork.gateway import Gateway
from leafwork.gateway.activation import PullRequest
from leafwork.gateway.instances import ProcessVersion
from leafwork.gateway.reports import Token
from leafwork.testing import drain


def test_starts_that_share_an_insert_end_as_separate_ones_do(app):
    for factor in 2, 3:
        app.deploy(model("start > s", script("s", "out", f"=n * {factor}")))
    starts = [(version, {"n": n}) for n in range(4) for version in (1, 2, None)]

    async def start_together():
        instances = Gateway(app).instances
        missing = asyncio.create_task(instances.start(ProcessVersion("p", 3), {}))
        started = await asyncio.gather(*[instances.start(ProcessVersion("p", v), each) for v, each in starts])
        with pytest.raises(NotFound, match="no version 3"):
            await missing
        return [app.handle(id) for id, _ in started]

    together = asyncio.run(start_together())
    separate = [app.start("p", variables, version=version) for version, variables in starts]
    drain(app)

    def ending(handle):
        return handle.result(0), handle.detail().args, handle.detail().options

    assert [*map(ending, together)] == [*map(ending, separate)]
    assert [handle.result(0)["out"] for handle in together[-3:]] == [6, 9, 9]


def test_completions_with_and_without_a_lease_are_each_fenced_in_one_batch(app):
    handles = app.enqueue_many(app.tasks["double"].job(n) for n in range(4))

    async def report_together():
        gateway, request = Gateway(app), PullRequest("w", ["double"], 1, 30)
        first, second, third, fourth = [
            (await gateway.activation.activate_jobs(each, 0, asyncio.Future()))[0].token
            for each in (request, request, request, request._replace(tokenless=True))
        ]
        tokens = [first, Token(first.lease, second.job), Token(None, third.job), Token(None, fourth.job)]
        return await asyncio.gather(*[gateway.reports.complete({token: b"7"}) for token in tokens])

    assert [bool(refused) for refused in asyncio.run(report_together())] == [False, True, True, False]
    assert [handle.status().state for handle in handles] == ["succeeded", "running", "running", "succeeded"]


def test_a_server_loads_no_model_package_until_it_is_needed(spawn):
    code = """
import sys, leafwork, leafwork.server
leafwork.server.Server(leafwork.App(), token="t")
sys.exit(sorted({"lxml", "lark", "leafwork.bpmn", "leafwork.processes"} & set(sys.modules)) or 0)
"""
    assert spawn("-c", code).wait() == 0
