"""The tasks that an app defines, and the decorators that add them."""

from collections.abc import Callable, Collection, Mapping
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar, Unpack, overload

from leafwork.errors import ConfigurationError
from leafwork.jobs.codec import Codec
from leafwork.jobs.names import checked_name, nearest
from leafwork.jobs.options import Kind, TaskOptions
from leafwork.jobs.results import Results
from leafwork.jobs.tasks import Finalizer, Task, TaskDefinition
from leafwork.jobs.trees import PlainJob

P = ParamSpec("P")
R = TypeVar("R")
T = TypeVar("T")


class TaskDecorator(Protocol):
    def __call__(self, function: Callable[P, R], /) -> Task[P, R]: ...


class FinalizerDecorator(Protocol):
    def __call__(self, function: Callable[Concatenate[Results[T], P], R], /) -> Finalizer[T, P, R]: ...


def _origin(function: Callable[..., Any]) -> str:
    return f"{function.__module__}.{function.__qualname__}"


class Catalog:
    def __init__(self) -> None:
        self.tasks: dict[str, TaskDefinition] = {}

    @overload
    def task(self, function: Callable[P, R], /) -> Task[P, R]: ...
    @overload
    def task(self, name: str | None = None, /, **options: Unpack[TaskOptions]) -> TaskDecorator: ...
    def task(self, name: Any = None, /, **options: Any) -> Any:
        """Makes a function serve the job type of this name, or of its own."""
        return self._decorator(Task, name, options)

    @overload
    def finalizer(self, function: Callable[Concatenate[Results[T], P], R], /) -> Finalizer[T, P, R]: ...
    @overload
    def finalizer(self, name: str | None = None, /, **options: Unpack[TaskOptions]) -> FinalizerDecorator: ...
    def finalizer(self, name: Any = None, /, **options: Any) -> Any:
        """As `task`, for a function whose first parameter takes its children's results."""
        return self._decorator(Finalizer, name, options)

    def job(self, type: str, /, **args: object) -> PlainJob[Any]:
        """A job of a type that is served elsewhere."""
        kind = Kind(checked_name(type))
        return PlainJob(kind, Codec(Any, f"the arguments of {type!r}").encode(args), None)

    def _decorator(self, cls: type[TaskDefinition], name: Any, options: Mapping[str, Any]) -> Any:
        if callable(name):
            return self._decorator(cls, None, options)(name)

        def define(function: Callable[..., Any]) -> TaskDefinition:
            task = cls(function.__name__ if name is None else name, function, options)
            if (other := self.tasks.setdefault(task.name, task)) is not task:
                raise ConfigurationError(
                    f"the job type {task.name!r} is served by {_origin(other.function)} already. "
                    f"Give {_origin(function)} another name."
                )
            return task

        return define


def select_tasks(catalog: Catalog, queues: Collection[str], types: Collection[str]) -> list[TaskDefinition]:
    """The tasks in any of these queues or of any of these types; all of them if neither is given."""
    tasks = catalog.tasks.values()
    if not tasks:
        raise ConfigurationError("this app has no tasks. Import the modules that define them first.")
    for what, wanted, known in (
        ("queue", queues, {t.queue for t in tasks}),
        ("type", types, set(catalog.tasks)),
    ):
        if isinstance(wanted, str):
            raise ConfigurationError(f"{what}s must be a list of names, such as [{wanted!r}].")
        for name in set(wanted) - known:
            raise ConfigurationError(f"no task of this app has the {what} {name!r}. {nearest(name, known)}")
    return [task for task in tasks if task.queue in queues or task.name in types or not (queues or types)]
