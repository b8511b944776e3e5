import asyncio
import time

import pytest
from camunda_orchestration_sdk import CamundaAsyncClient, WorkerConfig, models
from camunda_orchestration_sdk.errors import ApiError, BadRequestError, ConflictError, NotFoundError
from camunda_orchestration_sdk.runtime.job_worker import JobError
from drawing import boundary, call, each, model, on, script, service


def complete(camunda, job, **fields):
    camunda.complete_job(job.job_key, data=models.JobCompletionRequest.from_dict(fields))


def fail(camunda, job, **fields):
    camunda.fail_job(job.job_key, data=models.JobFailRequest.from_dict(fields))


def throw(camunda, job, code):
    camunda.throw_job_error(job.job_key, data=models.JobErrorRequest(code))


def update(camunda, job, **changes):
    camunda.update_job(job.job_key, data=models.JobUpdateRequest.from_dict({"changeset": changes}))


def test_the_clients_own_worker_completes_throws_and_fails(camunda, settings, name, final, wait_until):
    elements = service("t", type=name, retries=1), boundary("b", "t", on("error", "declined"))
    camunda.deploy(model("start > t; b > s", *elements, script("s", "caught", "=why"), id=name))
    paid, declined, broken = (camunda.start(name, variables={"n": n}).process_instance_key for n in (1, 2, 0))

    async def handle(job):
        if job.variables["n"] == 2:
            raise JobError("declined", "no funds", {"why": "funds"})
        return {"share": 10 // job.variables["n"]}

    def outcomes():
        [incident] = wait_until(lambda: camunda.incidents(processInstanceKey=broken))
        return final(paid)["share"], final(declined)["caught"], incident.error_message

    async def work():
        async with CamundaAsyncClient(settings) as client:
            worker = client.create_job_worker(WorkerConfig(name, 60_000, with_lease=True), handle)
            try:
                return await asyncio.to_thread(outcomes)
            finally:
                worker.stop()

    assert asyncio.run(work()) == ("10", '"funds"', "integer division or modulo by zero")


def test_an_activated_job_says_where_it_is_from(camunda, name, final):
    task = service("t", type=name, retries=5, headers={"colour": "red"})
    [child] = camunda.deploy(model("start > t", task, id=f"{name}-child")).processes
    root = camunda.run(name, "start > c", call("c", f"{name}-child"), a="x" * 9000, b=2)
    before = time.time() * 1000
    [job] = camunda.activate(name, worker="w", fetchVariable=["a", "missing"])
    assert (job.variables.to_dict(), job.custom_headers.to_dict()) == ({"a": "x" * 9000}, {"colour": "red"})
    assert (job.element_id, job.retries, job.worker, job.job_lease_token) == ("t", 5, "w", None)
    assert (job.process_definition_key, job.process_definition_version) == (child.process_definition_key, 1)
    assert job.root_process_instance_key == root
    assert camunda.get_process_instance(job.process_instance_key).parent_process_instance_key == root
    assert before + 59_999 <= job.deadline <= time.time() * 1000 + 60_000
    complete(camunda, job, variables={"b": 3})
    assert final(root)["b"] == "3"
    with pytest.raises(NotFoundError, match="no live job"):
        complete(camunda, job)


def test_a_poll_may_come_before_the_deployment(camunda, name, meanwhile):
    assert camunda.activate(name, requestTimeout=-1) == camunda.activate(name, requestTimeout=20) == []
    poll = meanwhile(camunda.activate, name)
    instance = camunda.run(name, "start > t", service("t", type=name))
    assert [job.process_instance_key for job in poll.result()] == [instance]


def test_failures_count_down_to_an_incident_that_new_retries_resolve(camunda, name, final):
    instance = camunda.run(name, "start > t", service("t", type=name), card="old")
    fail(camunda, *camunda.activate(name), retries=7, variables={"tried": 1})
    [job] = camunda.activate(name)
    assert (job.retries, job.variables["tried"]) == (7, 1)
    fail(camunda, job, retries=0, errorMessage="card expired")
    [incident] = camunda.incidents(processInstanceKey=instance, state="ACTIVE", errorType="JOB_NO_RETRIES")
    assert (incident.job_key, incident.error_message) == (job.job_key, "card expired")
    assert camunda.get_process_instance(instance).has_incident
    with pytest.raises(ConflictError, match="Update its retries"):
        camunda.resolve_incident(incident.incident_key)
    with pytest.raises(ConflictError, match="resolve its incident"):
        complete(camunda, job)

    change = models.SetVariableRequest.from_dict({"variables": {"card": "new"}})
    camunda.create_element_instance_variables(incident.element_instance_key, data=change)
    update(camunda, job, retries=2)
    camunda.resolve_incident(incident.incident_key)
    [job] = camunda.activate(name)
    assert (job.retries, job.variables["card"]) == (2, "new")
    complete(camunda, job)
    assert final(instance) == {"card": '"new"'}
    assert camunda.get_incident(incident.incident_key).state.value == "RESOLVED"
    with pytest.raises(NotFoundError, match="resolved already"):
        camunda.resolve_incident(incident.incident_key)


def test_a_job_that_backs_off_is_not_handed_out_but_can_be_completed(camunda, name, final):
    instance = camunda.run(name, "start > t", service("t", type=name))
    [job] = camunda.activate(name)
    fail(camunda, job, retries=2, retryBackOff=3_600_000)
    assert camunda.activate(name, requestTimeout=-1) == []
    with pytest.raises(ConflictError, match="no worker holds it"):
        update(camunda, job, timeout=1000)
    complete(camunda, job, variables={"late": True})
    assert final(instance) == {"late": "true"}


def test_a_lease_token_fences_a_worker_whose_time_ran_out_at_no_cost(camunda, name, final):
    instance = camunda.run(name, "start > t", service("t", type=name))
    [first] = camunda.activate(name, withLease=True)
    update(camunda, first, timeout=0)
    [second] = camunda.activate(name, withLease=True)
    assert second.retries == first.retries == 3
    for report in complete, fail:
        with pytest.raises(ConflictError, match="later lease"):
            report(camunda, first, jobLeaseToken=first.job_lease_token, variables={"stale": True})
    complete(camunda, second, jobLeaseToken=second.job_lease_token, variables={"by": 2})
    assert final(instance) == {"by": "2"}


def test_a_job_that_was_activated_with_a_lease_takes_no_report_without_its_token(camunda, name, final):
    instance = camunda.run(name, "start > t", service("t", type=name))
    [job] = camunda.activate(name, withLease=True)
    for report in complete, fail:
        with pytest.raises(ConflictError, match="needs its token"):
            report(camunda, job, variables={"stale": True})
    with pytest.raises(ConflictError, match="needs its token"):
        fail(camunda, job)
    with pytest.raises(ConflictError, match="needs its token"):
        throw(camunda, job, "stale")
    update(camunda, job, retries=5, timeout=100_000)  # as an operator may
    assert camunda.variables(instance) == {}
    complete(camunda, job, jobLeaseToken=job.job_lease_token)
    assert final(instance) == {}


def test_a_late_report_does_not_take_a_job_from_a_worker_of_the_native_api(camunda, http, name, final):
    instance = camunda.run(name, "start > t", service("t", type=name))
    [late] = camunda.activate(name)
    update(camunda, late, timeout=0)
    [job] = http.post("../api/v1/jobs/activate", json={"types": [name], "wait": 30}).json()["jobs"]
    with pytest.raises(ConflictError, match="needs its token"):
        complete(camunda, late, variables={"by": 1})
    report = {"id": job["id"], "token": job["token"], "result": {"by": 2}}
    http.post("../api/v1/jobs/complete", json={"jobs": [report]})
    assert final(instance) == {"by": "2"}


def test_an_error_that_nothing_catches_is_an_incident(camunda, name, wait_until):
    instance = camunda.run(name, "start > t", service("t", type=name))
    throw(camunda, *camunda.activate(name), "odd")
    [incident] = wait_until(lambda: camunda.incidents(processInstanceKey=instance))
    assert incident.error_type.value == "UNHANDLED_ERROR_EVENT"
    camunda.resolve_incident(incident.incident_key)
    assert [job.process_instance_key for job in camunda.activate(name)] == [instance]


def test_of_simultaneous_completions_one_for_each_job_counts(camunda, http, name, final, meanwhile):
    instance = camunda.run(
        name, "start > t", service("t", each("=for i in 1..10 return i", "=out"), type=name)
    )
    calls = [
        meanwhile(
            http.post, f"jobs/{job.job_key}/completion", json={"variables": {"out": job.variables["item"]}}
        )
        for job in camunda.activate(name) * 2
    ]
    assert sorted(call.result().status_code for call in calls) == [204] * 10 + [404] * 10
    assert final(instance)["results"] == "[1,2,3,4,5,6,7,8,9,10]"


def test_a_camunda_worker_can_serve_a_plain_job(camunda, served, name):
    handle = served.enqueue(served.job(name, n=4).options(priority=3))
    [job] = camunda.activate(name)
    assert (job.variables.to_dict(), job.retries, job.priority) == ({"n": 4}, 10, 3)
    with pytest.raises(ConflictError, match="not the task of a model"):
        throw(camunda, job, "odd")
    complete(camunda, job, variables={"n": 8})
    assert handle.result(30) == {"n": 8}


def test_the_engines_own_jobs_are_not_for_workers(camunda, http, served, name):
    instance = camunda.run(name, "start > t", service("t", type=name), boundary("b", "t", on("timer", "P1D")))
    [job] = camunda.activate(name)
    [timer] = [each.id for each in served.handle(instance).jobs if each.type == "leafwork:timer"]
    assert [http.post(f"jobs/{key}/completion").status_code for key in (instance, timer)] == [409, 409]
    with pytest.raises(ApiError, match="built in"):
        camunda.activate("leafwork:process")
    with pytest.raises(BadRequestError, match="`priority` is not supported"):
        update(camunda, job, priority=5)
