"""The gateway by itself, as a protocol would use it."""

import asyncio

import pytest
from drawing import model, script

from leafwork import BpmnError, InvalidValue, NotFound
from leafwork.client.selection import Picked
from leafwork.gateway import Gateway
from leafwork.gateway.activation import PullRequest
from leafwork.gateway.instances import ProcessVersion
from leafwork.gateway.records import Instance, Search
from leafwork.gateway.reports import FailureReport, LeaseExtension, ThrownError
from leafwork.gateway.tokens import Token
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


def test_a_request_past_a_bound_is_refused_and_changes_nothing(app):
    handle = app.enqueue(app.tasks["double"].job(1))

    async def ask():
        gateway, request = Gateway(app), PullRequest("w", ["double"], 1, 30)
        reports, jobs = gateway.reports, gateway.jobs

        def activate(**changes):
            return gateway.activation.activate_jobs(request._replace(**changes), 0, asyncio.Future())

        async def refused(part, call):
            with pytest.raises(InvalidValue, match=part):
                await call

        await refused("job types", activate(types=[]))
        await refused("job types", activate(types=["double"] * 1001))
        await refused("number of jobs", activate(max_jobs=0))
        for seconds in 0, float("nan"), float("inf"):
            await refused("lease", activate(lease_seconds=seconds))
        token = (await activate())[0].token
        many = [token, *(Token(1, id) for id in range(100, 10_100))]
        await refused("10000", reports.complete(dict.fromkeys(many, b"1")))
        await refused("10000", reports.fail(dict.fromkeys(many, FailureReport("boom"))))
        await refused("10000", reports.extend(dict.fromkeys(many, LeaseExtension(1))))
        await refused("delays", reports.fail({token: FailureReport("boom", delay=-1)}))
        await refused("leases", reports.extend({token: LeaseExtension(0)}))
        await refused("progress", reports.extend({token: LeaseExtension(1, (-1, None))}))
        await refused("retries", reports.fail_task(token, "boom", 2**31, 0, None))
        await refused("delay", reports.fail_task(token, "boom", 1, -1, None))
        await refused("retries", reports.update_task(token, 0, 0))
        await refused("time", reports.update_task(token, None, -1))
        await refused("wait", jobs.wait_for_end(handle.id, 121, asyncio.Future()))
        await refused("limit", jobs.search({}, None, 1001, 1))
        await refused("limit", jobs.children(handle.id, 0, 0))
        await refused("limit", gateway.records.page(Search(Instance, limit=10_001)))
        await refused("10000", jobs.act_on_many("cancel", Picked([handle.id] * 10_001, []), None))
        await refused("10000", jobs.preview("cancel", Picked([handle.id] * 10_001, [])))
        await refused("among", jobs.act_on_many("cancel", Picked([handle.id], []), "1"))
        await refused("either", gateway.instances.start(ProcessVersion(1, version=2), None))

    asyncio.run(ask())
    with pytest.raises(InvalidValue, match="code"):
        ThrownError(BpmnError(""))
    status = handle.status()
    assert (status.state, status.attempt, status.progress) == ("running", 1, None)


def test_a_server_loads_no_model_package_until_it_is_needed(spawn):
    code = """
import sys, leafwork, leafwork.server
leafwork.server.Server(leafwork.App(), token="t")
sys.exit(sorted({"lxml", "lark", "leafwork.bpmn", "leafwork.processes"} & set(sys.modules)) or 0)
"""
    assert spawn("-c", code).wait() == 0
