"""Giving a job the care for connections that Django gives a request."""

import asyncio
import functools
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, nullcontext
from contextvars import ContextVar
from inspect import iscoroutinefunction
from typing import Any

from asgiref.sync import ThreadSensitiveContext, sync_to_async
from django.db import connections

from leafwork.jobs.context import running_job

# The persistent connections of threads that are between jobs.
_idle: set[Any] = set()
_idle_lock = threading.Lock()

# A test's connections, which async handlers are to use in place of their own.
lent: ContextVar[tuple[Any, ...]] = ContextVar("leafwork.django.lent", default=())


def _close_stale() -> list[Any]:
    opened: list[Any] = connections.all(initialized_only=True)
    for connection in opened:
        connection.close_if_unusable_or_obsolete()
    return opened


@contextmanager
def fresh_connections() -> Iterator[None]:
    """Surrounds a job. It sees the connections of a sync handler's thread."""
    with _idle_lock:
        _idle.difference_update(connections.all(initialized_only=True))
    for connection in _close_stale():
        connection.queries_log.clear()  # which grows under DEBUG
    try:
        yield
    finally:
        kept = [each for each in _close_stale() if each.connection is not None]
        with _idle_lock:
            _idle.update(kept)


def close_at_exit() -> Iterator[None]:
    """An `on_worker_start` hook. A worker's threads end with it, and their connections would not."""
    try:
        yield
    finally:
        # Django refuses to close a connection on a thread that runs an event loop.
        closer = threading.Thread(target=_close_idle)
        closer.start()
        closer.join()


def _close_idle() -> None:
    with _idle_lock:
        while _idle:
            (connection := _idle.pop()).inc_thread_sharing()
            connection.close()
            connection.dec_thread_sharing()


def _adopt_lent() -> None:
    for connection in lent.get():
        connections[connection.alias] = connection


@asynccontextmanager
async def _own_thread() -> AsyncIterator[None]:
    """Gives the ORM calls inside it a thread of their own, as ASGI does for a request.

    On the one thread that they would share, a slow query would hold up every job, and there would be no
    moment at which its connection could be closed.
    """
    async with ThreadSensitiveContext() as context:
        if lent.get():
            await sync_to_async(_adopt_lent)()
        try:
            yield
        finally:
            # Without a token, another handler has called this one, and the thread is that one's.
            if context.token and not lent.get():
                await asyncio.shield(sync_to_async(connections.close_all)())


def as_handler(function: Callable[..., Awaitable[Any]]) -> Callable[..., Awaitable[Any]]:
    @functools.wraps(function)
    async def handler(*args: Any, **kwargs: Any) -> Any:
        async with nullcontext() if running_job.get(None) is None else _own_thread():
            return await function(*args, **kwargs)

    return handler


def as_hook(function: Callable[..., Any]) -> Callable[..., Awaitable[None]]:
    @_own_thread()
    async def hook(*args: Any) -> None:
        await (function if iscoroutinefunction(function) else sync_to_async(function))(*args)

    return hook
