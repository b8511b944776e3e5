"""Whatever a handler raises is acted on and recorded as itself."""

import asyncio
import contextlib
import dataclasses
import functools
import logging
import sys

import pytest

from leafwork import Permanent, Retry, Snooze, current


@dataclasses.dataclass(frozen=True)
class Declined(Permanent):
    code: int


class Empty(Exception):
    def __len__(self):
        return 0


class Secretive(Exception):
    def __getattr__(self, name):
        raise KeyError(name)


class Busy(Retry):
    def __init__(self):
        pass


class Exiting(Exception):
    def __str__(self):
        sys.exit()


class Undecided(Retry):
    def __init__(self):
        pass

    @property
    def delay(self):
        raise KeyError


def nested_group():
    error = ValueError("deep")
    for _ in range(1500):
        error = ExceptionGroup("", [error])
    return error


def sync_handler(make_error):
    def handler():
        raise make_error()

    return handler


def async_handler(make_error):
    async def handler():
        raise make_error()

    return handler


def decorated_async_handler(make_error):
    inner = async_handler(make_error)
    return functools.wraps(inner)(lambda: inner())


def handler_with_a_context_manager(make_error):
    def handler():
        with contextlib.contextmanager(lambda: (yield))():
            raise make_error()

    return handler


HANDLERS = [sync_handler, async_handler, decorated_async_handler, handler_with_a_context_manager]


@pytest.mark.parametrize("hooked", [False, True])
def test_an_exception_of_any_class_is_recorded_as_itself(app, hooked):
    errors = [
        (lambda: Declined(7), "Declined: 7", 1),
        (Empty, "Empty", 2),
        (Secretive, "Secretive", 2),
        (Busy, "Busy", 2),
        (Exiting, "Exiting: <the exception cannot be printed>", 2),
        (nested_group, "ValueError: deep", 2),
        (StopIteration, "StopIteration", 2),
        (StopAsyncIteration, "StopAsyncIteration", 2),
        (GeneratorExit, "GeneratorExit", 2),
        (KeyboardInterrupt, "KeyboardInterrupt", 2),
        (lambda: SystemExit(3), "SystemExit: 3", 2),
        (asyncio.CancelledError, "CancelledError", 2),
    ]
    if hooked:
        app.around_job(lambda job: (yield))
    handles = {
        (make.__name__, text, attempts): app.enqueue(
            app.task(f"{make.__name__} {text}", max_attempts=2, backoff=0)(make(error)).job()
        )
        for make in HANDLERS
        for error, text, attempts in errors
    }
    app.work(drain=True)
    for (name, text, attempts), handle in handles.items():
        status = handle.status()
        assert (name, status.state, status.error, status.attempt) == (name, "dead", text, attempts)
        assert "raise make_error()" in status.failures[0].traceback, (name, text)


@pytest.mark.parametrize("make", [sync_handler, async_handler])
def test_a_failure_is_recorded_whatever_goes_wrong_in_recording_it(app, make, monkeypatch):
    broken_filters = [lambda record: "is dead" not in record.msg or 1 / 0]
    monkeypatch.setattr(logging.getLogger("leafwork"), "filters", broken_filters)
    exits = app.task("exits", backoff=lambda attempt: sys.exit())(make(OSError))
    undecided = app.task("undecided", max_attempts=1)(make(Undecided))
    handles = app.enqueue_many([exits.job(), undecided.job()])
    app.work(drain=True)
    assert [(h.status().state, h.status().failures[0].error) for h in handles] == [
        ("scheduled", "OSError"),
        ("dead", "Undecided: <reading the exception raised KeyError>"),
    ]


async def in_a_task_group(*errors):
    async def fail(error):
        if isinstance(error, tuple):
            await in_a_task_group(*error)
        raise error

    async with asyncio.TaskGroup() as group:
        for error in errors:
            group.create_task(fail(error))


@pytest.mark.parametrize(
    ("errors", "state", "attempt", "texts"),
    [
        ([Permanent("declined")], "dead", 1, ["Permanent: declined"]),
        ([((Permanent("declined"),),)], "dead", 1, ["Permanent: declined"]),
        ([KeyError("a"), Permanent("no"), Snooze(0)], "dead", 1, ["Permanent: no\nKeyError: 'a'\nSnooze: 0"]),
        ([Snooze(0), Snooze(0.01)], "succeeded", 1, []),
        ([Snooze(3600), ValueError("boom")], "succeeded", 2, ["ValueError: boom\nSnooze: 3600"]),
        ([Retry("busy", delay=3600)], "scheduled", 1, ["Retry: busy"]),
    ],
)
def test_the_exceptions_of_a_task_group_steer_the_job(app, errors, state, attempt, texts):
    calls = []

    @app.task(backoff=0)
    async def grouped() -> None:
        calls.append(current().attempt)
        if len(calls) == 1:
            await in_a_task_group(*errors)

    handle = app.enqueue(grouped.job())
    app.work(drain=True)
    status = handle.status()
    assert (status.state, status.attempt, [f.error for f in status.failures]) == (state, attempt, texts)
