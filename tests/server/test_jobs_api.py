import pytest
import sample
from prometheus_client.parser import text_string_to_metric_families


def problem(response):
    assert response.headers["content-type"] == "application/problem+json"
    assert response.json()["status"] == response.status_code
    return response.status_code, response.json()["detail"]


def test_a_submitted_tree_is_awaited_for_its_result(api, app, serve):
    children = [{"type": "double", "args": {"n": n}} for n in (1, 2)]
    response = api.post("/jobs", json={"type": "total", "children": children})
    id, jobs = response.json()["id"], response.json()["jobs"]
    assert (response.status_code, response.headers["location"]) == (201, f"/api/v1/jobs/{id}")
    assert [(job["type"], job["parent_id"]) for job in jobs] == [("total", None), *[("double", id)] * 2]
    api.ok("POST", "/jobs", params={"parent": id}, json={"type": "triple", "args": {"n": 1}})
    assert api.job(id, wait=0.01)["counts"] == {"waiting": 1, "ready": 3}
    page = api.ok("GET", f"/jobs/{id}/children", params={"limit": 2})
    rest = api.ok("GET", f"/jobs/{id}/children", params={"after": page["next"]})
    assert [child["type"] for child in page["jobs"] + rest["jobs"]] == ["double", "double", "triple"]
    serve(app)
    assert api.job(id, wait=30)["result"] == 9


def test_a_duplicate_is_named_and_a_batch_is_all_or_nothing(api):
    id = api.submit("leaf", unique="k")
    again = api.post("/jobs", json={"type": "leaf", "unique": "k"})
    assert (again.status_code, again.json()) == (200, {"id": id, "duplicate": True, "jobs": []})
    clash = {"type": "leaf", "unique": "k", "on_duplicate": "error"}
    refused = api.post("/jobs/batch", json={"jobs": [{"type": "leaf"}, clash]})
    assert (problem(refused)[0], refused.json()["code"], refused.json()["existing"]) == (
        409,
        "DuplicateJob",
        id,
    )
    assert len(api.ok("POST", "/jobs/batch", json={"jobs": [{"type": "leaf"}] * 2})["jobs"]) == 2
    assert api.types()["leaf"]["ready"] == 3


def test_bad_input_gets_a_problem_that_names_it(api):
    deep_tree = '{"type": "a", "children": [' * 150 + '{"type": "a"}' + "]}" * 150
    for path, body, status, words in [
        ("/jobs", "{", 400, "not JSON"),
        ("/jobs", b'{"type": "\xff"}', 400, "not JSON"),
        ("/jobs", '{"type": "a", "prioriti": 1}', 400, "Did you mean 'priority'?"),
        ("/jobs", '{"type": "a", "children": [{"type": ""}]}', 400, "$.children[0]"),
        ("/jobs", "[" * 1_000_000, 400, "nested too deeply"),
        ("/jobs", deep_tree, 400, "100 levels"),
        ("/jobs", '{"type": "a", "args": {"x": ' + "[" * 150 + "]" * 150 + "}}", 400, "100 levels"),
        ("/jobs/activate", '{"types": ["a"], "wait": 121}', 400, "$.wait"),
        ("/jobs/activate", '{"types": ["a\\u0000"]}', 400, "may not hold"),
        ("/jobs/complete", '{"jobs": [{"id": "1", "token": "1", "result": 1, "tree": {}}]}', 400, "not both"),
        ("/jobs/cancel", "{}", 400, '"ids" or a "filter"'),
        ("/jobs/7/cancel", "", 404, "no job 7"),
        ("/job-types/a/pause", "", 404, "no job type 'a'"),
        ("/workers", "", 405, "Method Not Allowed"),
    ]:
        answer = problem(api.post(path, content=body))
        assert (answer[0], words in answer[1]) == (status, True), answer
    assert api.ok("GET", "/jobs")["jobs"] == []


def test_an_operator_pauses_cancels_retries_and_deletes(api):
    id = api.submit("a/b", args={"n": 1})
    for path in (f"/jobs/{id}", "/job-types/a%2Fb"):
        api.ok("POST", f"{path}/pause")
        assert (api.job(id)["paused"], api.activate("a/b")) == (True, [])
        api.ok("POST", f"{path}/resume")
    assert problem(api.delete(f"/jobs/{id}"))[0] == 409
    assert problem(api.post(f"/jobs/{id}/retry", json={"args": {"n": 3}}))[0] == 409
    assert api.ok("POST", f"/jobs/{id}/cancel")["changed"] == 1
    api.ok("POST", f"/jobs/{id}/retry", json={"args": {"n": 2}})
    [job] = api.activate("a/b")
    assert job["args"] == {"n": 2}
    api.report("complete", job)
    api.ok("DELETE", f"/jobs/{id}")
    assert problem(api.get(f"/jobs/{id}"))[0] == 404


def test_a_refused_retry_leaves_the_arguments_alone(api):
    id = api.kill("leaf", "Boom", args={"n": 1}, unique="k")
    api.submit("leaf", unique="k")
    assert "unique key" in problem(api.post(f"/jobs/{id}/retry", json={"args": {"n": 2}}))[1]
    assert api.job(id)["args"] == {"n": 1}


def test_jobs_are_found_and_acted_on_by_filter(api):
    def found(**query):
        return [job["id"] for job in api.ok("GET", "/jobs", params=query)["jobs"]]

    lost = [api.kill("mail", f"Missing: order {n}", args={"order": n}) for n in (7, 812)]
    other = api.kill("mail", "Refused")
    running, _ = api.submit("busy"), api.activate("busy")
    ready, later = api.submit("mail", tenant="acme"), api.submit("mail", delay=100)
    assert found(cause="Missing: order #") == found(error="Missing") == lost[::-1]
    assert found(args='"order":812') == lost[1:]
    assert [found(state=state) for state in ("running", "ready", "scheduled")] == [
        [running],
        [ready],
        [later],
    ]
    assert (found(tenant="acme"), found(type="mail", before=ready, limit=1)) == ([ready], [other])
    assert api.ok("POST", "/jobs/retry", json={"filter": {"cause": "Missing: order #"}})["changed"] == 2
    effect = api.ok("POST", "/jobs/delete", json={"ids": [other, ready]})
    assert (effect["changed"], len(effect["refusals"]), found(state="dead")) == (1, 1, [])


def test_the_workers_view_says_who_serves_each_type(api, app, serve, sql, move_clock, wait_until, cli):
    app.task("limited", rate="5/minute", queue="slow")(lambda: None)
    serve(app, types=["double", "limited"], concurrency=3)
    app.enqueue(sample.double.job(1)).result(30)
    api.submit("lonely"), api.submit("orphan"), api.kill("pulled", "Boom"), api.submit("pulled")
    api.activate("pulled", worker="node-1", max=4, lease=1000)
    sql("delete from job_type where name = 'orphan'")
    wait_until(lambda: api.types()["double"]["succeeded_last_minute"] == 1)
    move_clock("2 seconds")
    types, workers = api.types(), api.workers()
    [python] = [worker for worker in workers.values() if worker["kind"] == "python"]
    assert [type["index"] for type in types.values()] == sorted(type["index"] for type in types.values())
    assert (types["double"]["served_by"], python["types"][:2]) == ([python["name"]], ["double", "limited"])
    assert (types["limited"]["limits"], types["limited"]["queue"]) == ({"rate": 5, "period": 60}, "slow")
    assert (types["lonely"]["served_by"], types["lonely"]["waits_because"]) == ([], "no worker serves it")
    assert types["lonely"]["oldest_age"] >= 2
    assert [types["pulled"][state] for state in ("ready", "running", "dead")] == [0, 1, 1]
    assert [workers["node-1"][field] for field in ("kind", "jobs", "capacity")] == ["http", 1, 4]
    assert [orphan["jobs"] for orphan in api.ok("GET", "/job-types")["orphans"]] == [1]
    shown = cli("workers", "--database-url", app.url, "--schema", app.schema, env={"COLUMNS": "200"})
    assert "nobody" in next(line for line in shown.stdout.splitlines() if "lonely" in line)
    assert ("node-1" in shown.stdout, "5/minute" in shown.stdout, "orphaned" in shown.stderr) == (True,) * 3


def test_metrics_give_depth_age_rates_and_durations(api, anybody, move_clock, wait_until):
    def scrape():
        text = anybody.get("/metrics", auth=("prometheus", "reader")).text
        samples = [s for family in text_string_to_metric_families(text) for s in family.samples]
        return {
            (s.name, *(v for k, v in s.labels.items() if k != "type")): s.value
            for s in samples
            if s.labels.get("type") == type
        }

    type = 'say "hi"'
    for _ in range(4):
        api.submit(type)
    *good, bad = api.activate(type, max=3, lease=1000)
    move_clock("100 seconds")
    api.report("complete", *good)
    api.report("fail", bad, permanent=True)
    wait_until(lambda: scrape()["leafwork_jobs_finished_total", "dead"] == 1)
    metrics = scrape()
    assert (metrics["leafwork_jobs", "ready"], metrics["leafwork_jobs", "dead"]) == (1, 1)
    assert metrics["leafwork_oldest_ready_job_age_seconds",] >= 100
    assert metrics["leafwork_jobs_finished_total", "succeeded"] == 2
    assert metrics["leafwork_attempts_failed_total",] == 1
    buckets = [metrics["leafwork_attempt_duration_seconds_bucket", bound] for bound in ("60.0", "300.0")]
    assert (buckets, metrics["leafwork_attempt_duration_seconds_sum",] >= 300) == ([0, 3], True)


@pytest.mark.parametrize(
    "time", ["0001-01-01T00:00:00+23:00", "1800-01-01T00:00:00Z", "9999-12-31T23:59:59Z"]
)
def test_a_time_that_some_zone_could_not_write_is_refused(api, time):
    for option in "run_at", "deadline":
        refusal = api.post("/jobs", json={"type": "leaf", option: time})
        assert (refusal.status_code, f"{option} must be in the years" in refusal.text) == (400, True)
