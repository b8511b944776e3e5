"""Functions that an app has its workers call."""

import inspect
from collections.abc import Callable
from contextlib import AbstractContextManager, asynccontextmanager, contextmanager
from typing import Any

import msgspec

from leafwork.errors import ConfigurationError
from leafwork.jobs.callables import can_bind, signature_of
from leafwork.jobs.context import JobContext


class DeadJob(msgspec.Struct, frozen=True):
    """What an `on_dead` hook is told."""

    id: int
    type: str
    root_id: int
    args: dict[str, Any]
    attempt: int
    error: str
    traceback: str | None = None  # None where no handler raised, as for a parent that died of its children


class Hooks:
    def __init__(self) -> None:
        self.lifespans: list[Callable[[], Any]] = []
        self.around: list[Callable[[JobContext], AbstractContextManager[object]]] = []
        self.on_dead: list[Callable[[DeadJob], object]] = []

    def add_lifespan(self, hook: Callable[[], Any]) -> None:
        if inspect.isasyncgenfunction(hook):
            self.lifespans.append(asynccontextmanager(hook))
        elif inspect.isgeneratorfunction(hook):
            self.lifespans.append(contextmanager(hook))
        else:
            raise ConfigurationError("an on_worker_start hook must be a generator: set up, yield, tear down.")

    def add_around(self, hook: Callable[..., Any]) -> None:
        if not inspect.isgeneratorfunction(hook) or not can_bind(signature_of(hook), "job"):
            raise ConfigurationError(
                "an around_job hook must be a generator that takes the job: `def hook(job): ... yield`. "
                "It is not async, since it wraps sync handlers too."
            )
        self.around.append(contextmanager(hook))
