"""A value from outside arrives with every digit and character, or is refused with its place."""

import json
from decimal import Decimal

import psycopg
import pytest
from drawing import boundary, model, on, script, service, user

from leafwork import InvalidValue

NUMBERS = f"[12345678901234567.89,1.10,1e400,1e-400,{'1234567890' * 4}]"
VALUE = f'{{"numbers":{NUMBERS},"text":"\\u0000 \\u0001 \\\\u0000 😀"}}'

UNFIT = [
    ('{"a":[{"k":1,"\\u006b":2}]}', "'k' is given twice", ".a[0]"),
    ('{"a":{"k":1,"k":"\\u003a"}}', "'k' is given twice", ".a"),
    ('{"a":[0,1e999999]}', "an exponent of 6144", ".a[1]"),
    ('{"a":1e-99999999999999999999}', "an exponent of 6144", ".a"),
    (f'{{"a":{"1" * 4301}}}', "4300 characters", ".a"),
    ('{"a":{"b":"x\\ud800"}}', "lone surrogate", ".a.b"),
]


def spelled(text):
    """Numbers as their digits and exponent, so that 1.10 is not 1.1."""
    return json.loads(text, parse_float=lambda number: Decimal(number).as_tuple())


def send(api, path, body):
    response = api.post(path, content=body)
    assert response.is_success, response.text
    return response.text


def report(job, field):
    return f'{{"jobs":[{{"id":"{job["id"]}","token":"{job["token"]}",{field}}}]}}'


@pytest.fixture(params=["http", "batch", "sql", "sql tree", "returned tree"])
def submit(request, api, sql):
    """Enqueues a job of the type `exact` by one of the ways in."""

    def by_this_way(args):
        document = f'{{"type":"exact","args":{args}}}'
        match request.param:
            case "http":
                send(api, "/jobs", document)
            case "batch":
                send(api, "/jobs/batch", f'{{"jobs":[{document}]}}')
            case "sql":
                sql("""select enqueue('exact', %s, '{"priority": 1}')""", args)
            case "sql tree":
                sql("select enqueue_tree(%s)", f'{{"type":"root","children":[{document}]}}')
            case "returned tree":
                api.submit("root")
                send(api, "/jobs/complete", report(*api.activate("root"), f'"tree":{document}'))

    return by_this_way


def test_arguments_reach_workers_and_readers_as_they_were_written(app, api, sql, submit):
    submit(VALUE)
    [(id, shown)] = sql("select id, args::text from jobs where type = 'exact'")
    assert shown == VALUE
    assert VALUE in api.get(f"/jobs/{id}").text
    answer = send(api, "/jobs/activate", '{"types":["exact"]}')
    assert VALUE in answer
    api.report("release", *json.loads(answer)["jobs"])
    seen = []

    @app.task("exact")
    def exact(numbers: list[Decimal], text: str) -> None:
        seen.extend([*map(str, numbers), text])

    app.work(drain=True, types=["exact"])
    numbers = ["12345678901234567.89", "1.10", "1E+400", "1E-400", "1234567890" * 4]
    assert seen == [*numbers, "\x00 \x01 \\u0000 😀"]


def test_a_result_reaches_its_parent_and_readers_as_it_was_written(app, api, sql):
    api.submit("parent", children=[{"type": "child"}])
    send(api, "/jobs/complete", report(child := api.activate("child")[0], f'"result":{VALUE}'))
    assert sql("select result::text from jobs where type = 'child'") == [(VALUE,)]
    assert VALUE in api.get(f"/jobs/{child['id']}").text
    assert VALUE in send(api, "/jobs/activate", '{"types":["parent"]}')
    assert app.handle(child["id"]).result(0)["numbers"][:3] == [
        Decimal("12345678901234567.89"),
        1.1,
        Decimal("1e400"),
    ]


@pytest.mark.parametrize("way", ["start", "result", "error", "v2 result", "v2 error"])
def test_variables_reach_the_next_task_with_every_digit(app, api, url, way):
    thrown = boundary("b", "first", on("error", "E"))
    app.deploy(model("start > first > next; b > next", service("first"), service("next"), thrown))
    send(api, "/processes/p/start", f'{{"variables":{VALUE if way == "start" else "{}"}}}')
    if way.startswith("v2"):
        order = '{"type":"first","timeout":9000,"maxJobsToActivate":1,"requestTimeout":30000}'
        key = json.loads(send(api, f"{url}/v2/jobs/activation", order))["jobs"][0]["jobKey"]
        verb, code = ("error", '"errorCode":"E",') if way == "v2 error" else ("completion", "")
        send(api, f"{url}/v2/jobs/{key}/{verb}", f'{{{code}"variables":{VALUE}}}')
    else:
        fields = {"result": f'"result":{VALUE}', "error": f'"bpmn_error":{{"code":"E","variables":{VALUE}}}'}
        send(api, "/jobs/complete", report(*api.activate("first", wait=30), fields.get(way, '"result":null')))
    [job] = spelled(send(api, "/jobs/activate", '{"types":["next"],"wait":30}'))["jobs"]
    assert job["args"] == spelled(VALUE)


def test_edited_arguments_are_kept_as_they_were_written(api):
    id = api.kill("t", "Boom")
    send(api, f"/jobs/{id}/retry", f'{{"args":{VALUE}}}')
    assert VALUE in api.get(f"/jobs/{id}").text


def test_the_command_line_keeps_a_document_as_it_was_written(app, cli, sql, tmp_path):
    (file := tmp_path / "tree.json").write_text(f'{{"type":"t","delay":0.5,"args":{VALUE}}}', "utf-8")
    done = cli("enqueue", "--file", file, "--database-url", app.url, "--schema", app.schema)
    assert sql("select args::text from jobs") == [(VALUE,)], done.stderr


def test_readers_of_variables_get_every_digit(app, api, url, wait_until):
    app.deploy(model("start > ask", user("ask")))
    variables = {"price": Decimal("12345678901234567.89"), "far": Decimal("1e400")}
    id = app.start("p", variables).id
    assert api.get(f"{url}/").is_success  # the server takes steps from its first request on
    [task] = wait_until(app.user_tasks.list)
    assert app.user_tasks.variables(task.id) == app.instances.inspect(id).variables == variables
    assert api.get(f"{url}/instances/{id}").status_code == 200
    with pytest.raises(InvalidValue, match=r"an exponent of 6144.* at `\$\.x`"):
        app.start("p", {"x": Decimal("1e999999")})


def test_a_worker_gets_a_time_in_a_named_zone_with_its_offset(app, api):
    moment = script("s", "at", '=@"2030-07-01T10:00:00@Europe/Berlin"')
    app.deploy(model("start > s > next", moment, service("next")))
    app.start("p")
    assert api.activate("next", wait=30)[0]["args"] == {"at": "2030-07-01T10:00:00+02:00[Europe/Berlin]"}


def test_what_readers_would_differ_on_is_refused_with_its_place_by_every_way_in(app, api, sql, url):
    app.deploy(model("start > ask", user("ask")))
    id = api.submit("t")
    [job] = api.activate("t")
    for value, complaint, place in UNFIT:
        for path, body, start in [
            ("/jobs", f'{{"type":"t","args":{value}}}', "$.args"),
            ("/jobs/complete", report(job, f'"result":{value}'), "$.jobs[0].result"),
            (f"/jobs/{id}/retry", f'{{"args":{value}}}', "$.args"),
            ("/processes/p/start", f'{{"variables":{value}}}', "$.variables"),
            (f"{url}/v2/jobs/{id}/completion", f'{{"variables":{value}}}', "$.variables"),
        ]:
            response = api.post(path, content=body)
            assert response.status_code == 400
            assert complaint in (detail := response.json()["detail"])
            assert f"`{start}{place}`" in detail
        with pytest.raises(psycopg.errors.InvalidParameterValue, match=complaint) as refusal:
            sql("select enqueue('t', %s)", value)
        assert f"`$.args{place}`" in str(refusal.value)
    assert sql("select state from jobs") == [("running",)]
