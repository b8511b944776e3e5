"""Logs and traces."""

import json
import subprocess

import pytest

PROGRAM = """
import logging
from leafwork import App

app = App()

@app.task(max_attempts=1)
def greet(secret: str) -> None:
    logging.getLogger("shop").info("hello\\nERROR forged")
    raise OSError("no route")
"""

TRACED = """
import json, sys
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from sample import app, describe, explode, fibonacci, triple

app.configure(*sys.argv[1:])
app.enqueue(triple.job(0))
trace.set_tracer_provider(provider := TracerProvider())
provider.add_span_processor(SimpleSpanProcessor(exporter := InMemorySpanExporter()))
with trace.get_tracer("shop").start_as_current_span("request"):
    app.enqueue(describe.job() << [fibonacci.job(2), explode.job()])
app.work(drain=True)
spans = exporter.get_finished_spans()
names = {span.context.span_id: span.name for span in spans}
print(json.dumps([
    [span.name, span.parent and names[span.parent.span_id], span.status.is_ok, str(span.context.trace_id)]
    for span in spans
]))
"""

ATTRIBUTES = """
import asyncio, contextlib, json, sys
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from sample import app, explode
from leafwork import DuplicateJob

@app.task(timeout=0.01, max_attempts=1)
async def hang() -> None:
    await asyncio.sleep(60)

@app.batch(size=2, wait=60)
def pair(items: list[int]) -> None: ...

app.configure(*sys.argv[1:])
trace.set_tracer_provider(provider := TracerProvider())
provider.add_span_processor(SimpleSpanProcessor(exporter := InMemorySpanExporter()))
app.enqueue_many([pair.job(1), pair.job(2)])
app.enqueue_many([explode.job(), hang.job().options(unique="a")])
with contextlib.suppress(DuplicateJob):
    app.enqueue(hang.job().options(unique="a", on_duplicate="error"))
app.work(drain=True)
print(json.dumps({span.name: dict(span.attributes) for span in exporter.get_finished_spans()}))
"""


@pytest.fixture
def logged(app, spawn_worker, tmp_path):
    def run(*options):
        (tmp_path / "shop.py").write_text(PROGRAM)
        handle = app.enqueue(app.job("greet", secret="hunter2"))
        worker = spawn_worker(app, "--drain", *options, module="shop", cwd=tmp_path, stderr=subprocess.PIPE)
        text = worker.communicate(timeout=100)[1]
        assert "hunter2" not in text
        return handle.id, text.splitlines()

    return run


def test_json_records_carry_the_job_and_not_its_arguments(logged):
    id, lines = logged("--log-format", "json")
    records = [record for record in map(json.loads, lines) if "job_id" in record]
    assert [(r["logger"], r["level"], r["job_id"], r["job_type"]) for r in records] == [
        ("shop", "info", id, "greet"),
        ("leafwork", "error", id, "greet"),
    ]
    assert "OSError: no route" in records[1]["message"]
    assert 'raise OSError("no route")' in records[1]["traceback"]


def test_text_records_name_the_job_and_cannot_be_forged(logged):
    id, lines = logged()
    [place] = [n for n, line in enumerate(lines) if line.endswith(f"INFO [greet {id}] hello")]
    assert lines[place + 1] == "  ERROR forged"


def test_a_trace_follows_the_enqueue_through_a_tree_as_it_grows(app, spawn, sql):
    spans = json.loads(
        spawn("-c", TRACED, app.dsn, app.schema, stdout=subprocess.PIPE).communicate(timeout=100)[0]
    )
    assert sorted((name, parent or "", ok) for name, parent, ok, _ in spans) == [
        ("enqueue describe", "request", True),
        ("process describe", "enqueue describe", True),
        ("process explode", "enqueue describe", False),
        ("process fibonacci", "enqueue describe", True),
        ("process fibonacci", "process fibonacci", True),
        ("process fibonacci", "process fibonacci", True),
        ("process total", "process fibonacci", True),
        ("process triple", "", True),
        ("request", "", True),
    ]
    assert len({trace for name, _, _, trace in spans if name != "process triple"}) == 1
    assert sql("select count(*) from job where trace is null") == [(1,)]


def test_spans_have_the_attributes_of_the_messaging_conventions(app, spawn):
    spans = json.loads(
        spawn("-c", ATTRIBUTES, app.dsn, app.schema, stdout=subprocess.PIPE).communicate(timeout=100)[0]
    )
    names = [f"messaging.{name}" for name in ("operation.name", "destination.name", "batch.message_count")]
    assert {
        name: [*map(given.get, names), "messaging.message.id" in given, given.get("error.type")]
        for name, given in spans.items()
    } == {
        "enqueue pair": ["enqueue", "pair", 2, False, None],
        "enqueue explode": ["enqueue", None, 2, False, None],
        "enqueue hang": ["enqueue", "hang", None, False, "leafwork.client.handles.DuplicateJob"],
        "process pair": ["process", "pair", 2, False, None],
        "process explode": ["process", "explode", None, True, "ValueError"],
        "process hang": ["process", "hang", None, True, "timeout"],
    }
