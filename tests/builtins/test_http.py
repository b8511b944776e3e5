import gzip
import json
import threading
import tracemalloc
import zlib
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import pytest
from drawing import boundary, model, on, service

from leafwork import ConfigurationError
from leafwork.builtins.hosts import AllowedHosts


class Echo(BaseHTTPRequestHandler):
    """Answers with the request. The query may ask for a `status`, or a redirect `to` somewhere.
    A PUT gets the server's `reply`."""

    def do_GET(self):
        query = {name: values[0] for name, values in parse_qs(urlsplit(self.path).query).items()}
        body = self.rfile.read(int(self.headers.get("content-length", 0))).decode()
        request = {"query": query, "headers": {k.lower(): v for k, v in self.headers.items()}, "body": body}
        self.server.requests.append(request)
        status = (
            401 if self.headers["authorization"] in self.server.revoked else int(query.get("status", 200))
        )
        self.send_response(302 if "to" in query else status)
        self.send_header("Location", query.get("to", ""))
        self.end_headers()
        grant = {"access_token": f"grant-{len(self.server.requests)}", "expires_in": query.get("expires_in")}
        self.wfile.write(json.dumps(request | grant).encode())

    def do_PUT(self):
        encoding, content = self.server.reply
        self.send_response(200)
        self.send_header("Content-Encoding", encoding)
        self.end_headers()
        self.wfile.write(content)

    def do_POST(self):
        self.do_GET()

    def log_message(self, *_):
        pass


@pytest.fixture
def new_server():
    def start():
        server = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Echo))
        server.requests, server.revoked, server.host = [], [], f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        stack.callback(server.shutdown)
        return server

    with ExitStack() as stack:
        yield start


@pytest.fixture
def server(new_server):
    return new_server()


@pytest.fixture
def connect(run_model, server):
    def run(inputs, headers=(), hosts=None, **variables):
        task = service(
            "t",
            type="io.camunda:http-json:1",
            retries=1,
            inputs={"url": f"http://{server.host}/", **inputs},
            headers=headers,
        )
        drawn = model("start > t > end; b > end2", task, boundary("b", "t", on("error")))
        return run_model(
            drawn, worker={"allow_hosts": [server.host] if hosts is None else hosts}, **variables
        )

    return run


def test_a_request_is_sent_and_its_response_mapped(connect):
    inputs = {
        "method": "post",
        "body": "={n: n + 0.1}",
        "queryParameters": "={q: 1}",
        "headers": '={"X-A": "b"}',
    }
    expression = "={sent: [response.body.body, body.query.q, body.headers.`x-a`], status: status}"
    run = connect(inputs, {"resultExpression": expression, "resultVariable": "all"}, n=1)
    result = run.result
    assert (result["sent"], result["status"], result["all"]["reason"]) == (['{"n":1.1}', "1", "b"], 200, "OK")


def test_each_kind_of_authentication_is_sent(connect, server, monkeypatch):
    monkeypatch.setenv("LEAFWORK_SECRET_KEY", "s3")
    for settings in (
        'type: "bearer", token: "{{secrets.KEY}}"',
        'type: "basic", username: "a", password: "secrets.KEY"',
        'type: "apiKey", apiKeyLocation: "headers", name: "Authorization", value: "key {{ secrets.KEY }}"',
        f'type: "oauth-client-credentials-flow", oauthTokenEndpoint: "http://{server.host}/", '
        'clientId: "a", clientSecret: "s3"',
    ):
        assert connect({"authentication": f"={{{settings}}}"}).result == {}
    sent = [request["headers"]["authorization"] for request in server.requests]
    assert sent == ["Bearer s3", "Basic YTpzMw==", "key s3", "Basic YTpzMw==", "Bearer grant-4"]


def test_an_oauth_token_is_used_again_until_it_expires_or_is_refused(connect, server):
    def sent(client, lifetime):
        endpoint = f"http://{server.host}/?expires_in={lifetime}"
        settings = (
            f'type: "oauth-client-credentials-flow", oauthTokenEndpoint: "{endpoint}", clientId: "{client}"'
        )
        assert connect({"authentication": f"={{{settings}}}"}).result == {}
        return server.requests[-1]["headers"]["authorization"].removeprefix("Bearer ")

    assert [sent("a", 3600), sent("a", 3600), sent("b", 3600)] == ["grant-1", "grant-1", "grant-4"]
    server.revoked.append("Bearer grant-1")
    assert [sent("a", 3600), sent("a", 3600)] == ["grant-7", "grant-7"]
    assert [sent("a", 1), sent("a", 1)] == ["grant-10", "grant-12"]


def test_only_secrets_that_are_set_aside_and_named_by_the_model_are_read(connect, server, monkeypatch):
    monkeypatch.setenv("LEAFWORK_SECRET_KEY", "s3")
    assert connect({"method": "POST", "body": "=comment"}, comment="{{secrets.KEY}}").path == "start t end"
    assert server.requests[0]["body"] == "{{secrets.KEY}}"
    assert (
        "Set LEAFWORK_SECRET_PATH" in connect({"method": "POST", "body": "{{secrets.PATH}}"}).incident.message
    )


def test_a_secret_is_kept_out_of_errors_and_logs(connect, monkeypatch, sql, caplog):
    caplog.set_level("INFO")
    monkeypatch.setenv("LEAFWORK_SECRET_KEY", "hunter2")
    expression = '=jobError("it said " + response.body.query.k)'
    assert (
        "it said {{secrets.KEY}}"
        in connect(
            {"queryParameters": '={k: "{{secrets.KEY}}"}'}, {"errorExpression": expression}
        ).incident.message
    )
    assert "hunter2" not in str(sql("select * from failure")) + caplog.text


@pytest.mark.parametrize("status", [200, 404])
@pytest.mark.parametrize(
    "authentication",
    [
        'type: "basic", username: "a", password: "secrets.KEY"',
        'type: "oauth-client-credentials-flow", oauthTokenEndpoint: endpoint, clientSecret: "secrets.KEY"',
    ],
    ids=["basic", "oauth"],
)
def test_a_secret_that_a_response_repeats_is_not_stored(
    connect, server, monkeypatch, sql, status, authentication
):
    monkeypatch.setenv("LEAFWORK_SECRET_KEY", 'hunter2 "&/é')
    monkeypatch.setenv("LEAFWORK_SECRET_SHORT", "on")
    inputs = {
        "method": "POST",
        "queryParameters": f'={{k: "{{{{secrets.KEY}}}}", short: "{{{{secrets.SHORT}}}}", status: {status}}}',
        "body": '={k: "{{secrets.KEY}}", word: "onion"}',
        "authentication": f"={{{authentication}}}",
    }
    thrown = '=if error = null then null else bpmnError("x", "", {all: error.variables.response})'
    run = connect(
        inputs, {"resultVariable": "all", "errorExpression": thrown}, endpoint=f"http://{server.host}/"
    )
    echo = run.result["all"]["body"]
    assert echo["query"] == {"k": "{{secrets.KEY}}", "short": "{{secrets.SHORT}}", "status": str(status)}
    assert (echo["body"], echo["headers"]["authorization"][-4:]) == (
        '{"k":"{{secrets.KEY}}","word":"onion"}',
        " ***",
    )
    assert server.requests[-1]["query"]["k"] == 'hunter2 "&/é'
    assert "hunter2" not in str(
        [sql(f"select * from {table}") for table in ("variable", "outcome", "failure")]
    )


def test_a_job_error_counts_its_retries_down_and_sets_its_variables_for_the_next_attempt(
    app, run_model, server
):
    expression = '=jobError("again", {queryParameters: {left: job.retries}}, job.retries - 1, @"PT1S")'
    task = service(
        "t",
        type="io.camunda:http-json:1",
        retries=3,
        inputs={"url": f"http://{server.host}/"},
        headers={"errorExpression": expression},
    )
    run = run_model(model("start > t", task), worker={"allow_hosts": [server.host]}).wait(10)
    assert [request["query"] for request in server.requests] == [{}, {"left": "3"}, {"left": "2"}]
    assert (run.incident.message.endswith("again"), run.seen.variables) == (True, {"key": "k"})


def test_an_error_status_is_a_bpmn_error_or_a_failure(connect):
    headers = {
        "errorExpression": '=if error.code = "404" then '
        'bpmnError("gone", "", {s: error.variables.response.status}) else null'
    }
    run = connect({"queryParameters": "={status: 404}"}, headers)
    assert (run.path, run.result) == ("start b end2", {"s": 404})
    assert "answered 500" in connect({"queryParameters": "={status: 500}"}, headers).incident.message


def test_a_host_that_is_not_allowed_is_not_called_even_by_a_redirect(app, connect, server, new_server):
    other = new_server()
    connect({"url": f"http://{other.host}/"})
    connect({"queryParameters": f'={{to: "http://{other.host}/"}}'})
    assert [f"may not call {other.host}" in incident.message for incident in app.incidents.list()] == [
        True,
        True,
    ]
    assert (len(server.requests), other.requests) == (1, [])


def test_a_redirect_to_another_allowed_host_carries_no_key(connect, server, new_server):
    other = new_server()
    inputs = {"queryParameters": f'={{to: "http://{other.host}/"}}', "headers": '={"X-Key": "k"}'}
    assert connect(inputs, hosts=[server.host, other.host]).result == {}
    assert ["x-key" in each.requests[0]["headers"] for each in (server, other)] == [True, False]


def test_without_an_allowed_host_the_job_waits(connect, server):
    assert (connect({}, hosts=[]).wait(1000).handle.status().counts["ready"], server.requests) == (1, [])


def test_a_wildcard_allows_only_what_is_below_its_domain():
    hosts = AllowedHosts(["*.Example.com", "a.test:80"])
    asked = [("x.example.com", 1), ("example.com", 1), ("badexample.com", 1), ("a.test", 80), ("a.test", 81)]
    assert [hosts.allow(*each) for each in asked] == [True, False, False, True, False]
    with pytest.raises(ConfigurationError, match="an allowed host looks like"):
        AllowedHosts(["https://example.com"])


def test_json_is_parsed_however_it_is_compressed_or_marked(connect, server):
    text = '{"city": "Zürich"}'
    for server.reply in [
        *(("identity", text.encode(charset)) for charset in ("utf-8-sig", "utf-16", "utf-32")),
        ("GZIP", gzip.compress(text[:5].encode()) + gzip.compress(text[5:].encode())),
        ("deflate, gzip", gzip.compress(zlib.compress(text.encode()))),
        ("deflate", zlib.compress(text.encode(), wbits=-15)),
    ]:
        assert connect({"method": "put"}, {"resultExpression": "=body"}).result == {"city": "Zürich"}


def test_a_compressed_response_is_unpacked_only_up_to_the_limit(app, connect, server):
    stream = zlib.compressobj(1)
    zeros = b"".join(stream.compress(bytes(2**20)) for _ in range(128)) + stream.flush()
    server.reply = "deflate, gzip", gzip.compress(zeros)
    tracemalloc.start()
    try:
        connect({"method": "put"})
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert "past the limit of 16 MiB" in app.jobs(state="dead").list()[0].error
    assert peak < 64 * 2**20


def test_a_response_that_cannot_be_unpacked_fails_its_task(app, connect, server):
    for *server.reply, error in [
        ("gzip", gzip.compress(b"[1, 2]")[:-9], "its gzip data is damaged"),
        ("deflate", zlib.compress(b"[1, 2]")[:-5], "its deflate data is damaged"),
        ("br", b"?", "reads only gzip and deflate"),
    ]:
        connect({"method": "put"})
        assert error in app.jobs(state="dead").list()[0].error
