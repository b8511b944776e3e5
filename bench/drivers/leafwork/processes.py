"""BPMN instances, from Python and through `/v2`."""

import time

from bench.drivers.leafwork import app, http
from bench.drivers.leafwork.draining import declare
from bench.drivers.trial import trial
from bench.models import MODELS

ONE_TASK = MODELS / "one_task.bpmn"


def _start_all() -> None:
    app.enqueue_many([app.process("one-task", {"number": number}) for number in range(trial.count)])


def _check_all_completed() -> None:
    assert len(app.instances.list(state="completed", limit=None)) == trial.count


def instances() -> None:
    declare()
    app.deploy(ONE_TASK)
    with trial.clock():
        _start_all()
        app.work(drain=True)
    _check_all_completed()


def multi_instance() -> None:
    @app.task("echo")
    async def echo(number: int) -> dict[str, int]:
        trial.seen.append(number)
        return {"echoed": number}

    app.deploy(MODELS / "for_each.bpmn")
    with trial.clock():
        instance = app.start("for-each", {"numbers": list(range(trial.size))})
        app.work(drain=True)
    trial.results = [sum(instance.result()["echoes"])]


def v2_create() -> None:
    numbers = iter(range(trial.count))

    async def create(connection: http.Connection) -> None:
        for number in numbers:
            body = {"processDefinitionId": "one-task", "variables": {"number": number}}
            await connection.post("/v2/process-instances", body)

    declare()
    app.deploy(ONE_TASK)
    with http.served() as server, trial.clock():
        server.in_lanes(create)
    app.work(drain=True)
    _check_all_completed()


def drain_v2() -> None:
    """Each completion is a request of its own. The clock stops when the last instance has ended."""
    asked = {"type": "note", "timeout": 60_000, "maxJobsToActivate": 32, "requestTimeout": 10}

    async def serve(connection: http.Connection) -> None:
        while len(trial.seen) < trial.count:
            for job in (await connection.post("/v2/jobs/activation", asked))["jobs"]:
                trial.seen.append(job["variables"]["number"])
                await connection.post(f"/v2/jobs/{job['jobKey']}/completion", {})

    app.deploy(ONE_TASK)
    _start_all()
    with http.served() as server, trial.clock():
        server.in_lanes(serve)
        while app.instances.list(state="active", limit=1):
            time.sleep(0.005)
    _check_all_completed()
