"""The tasks, schedules and hooks that an app defines, and the decorators that add them."""

from collections.abc import Callable, Collection, Mapping
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar, Unpack, overload

from leafwork.errors import ConfigurationError, InvalidValue
from leafwork.jobs.callables import name_of, origin_of, signature_of
from leafwork.jobs.cron import CatchUp, Cron, Overlap
from leafwork.jobs.documents import untyped_job
from leafwork.jobs.hooks import Hooks
from leafwork.jobs.limits import MAX_BATCH_SIZE
from leafwork.jobs.names import nearest
from leafwork.jobs.options import Duration, TaskOptions, seconds, whole_number
from leafwork.jobs.results import Results
from leafwork.jobs.tasks import Batching, BatchTask, Finalizer, Task, TaskDefinition
from leafwork.jobs.trees import PlainJob, Tree

F = TypeVar("F", bound=Callable[..., Any])
P = ParamSpec("P")
R = TypeVar("R")
T = TypeVar("T")


class TaskDecorator(Protocol):
    def __call__(self, function: Callable[P, R], /) -> Task[P, R]: ...


class FinalizerDecorator(Protocol):
    def __call__(self, function: Callable[Concatenate[Results[T], P], R], /) -> Finalizer[T, P, R]: ...


class BatchDecorator(Protocol):
    def __call__(self, function: Callable[[list[T]], R], /) -> BatchTask[T, R]: ...


class Catalog:
    def __init__(self) -> None:
        self.tasks: dict[str, TaskDefinition] = {}
        self.crons: dict[str, Cron] = {}
        self.hooks = Hooks()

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

    def batch(
        self,
        name: str | None = None,
        /,
        size: int = 100,
        wait: Duration = 0.1,
        **options: Unpack[TaskOptions],
    ) -> BatchDecorator:
        """As `task`, for a function that takes up to `size` items, gathered for up to `wait`."""
        if callable(name):
            raise ConfigurationError("write @app.batch() with its brackets.")
        batching = Batching(whole_number(size, "size", high=MAX_BATCH_SIZE), seconds(wait, "wait"))

        def define(function: Callable[[list[T]], R], /) -> BatchTask[T, R]:
            parameters = list(signature_of(function).parameters.values())
            if not parameters or any(other.default is other.empty for other in parameters[1:]):
                raise ConfigurationError(f"{origin_of(function)} must take one parameter: the list of items.")
            task: BatchTask[T, R] = self._decorator(BatchTask, name, options)(function)
            task.batching = batching
            return task

        return define

    def cron(
        self,
        expression: str,
        tree: Tree[Any],
        *,
        name: str | None = None,
        tz: str = "UTC",
        overlap: Overlap = "skip",
        catch_up: CatchUp = "once",
    ) -> None:
        """Has workers enqueue a tree at the times of a cron expression. `name` defaults to its type."""
        cron = Cron(expression, tree, name, tz, overlap, catch_up)
        if self.crons.setdefault(cron.name, cron) is not cron:
            raise ConfigurationError(
                f"there is a schedule named {cron.name!r} already. Give this one a name=."
            )

    def on_worker_start(self, hook: F) -> F:
        """Adds a generator, sync or async, that each worker process runs up to its `yield` before its first
        job, and to its end after its last."""
        self.hooks.add_lifespan(hook)
        return hook

    def around_job(self, hook: F) -> F:
        """Adds a generator that takes `current()`. The handler runs at its `yield`, in the same thread."""
        self.hooks.add_around(hook)
        return hook

    def on_dead(self, hook: F) -> F:
        """Adds a function, sync or async, that is given a DeadJob, at least once, for each job that dies."""
        self.hooks.on_dead.append(hook)
        return hook

    def job(self, type: str, /, **args: object) -> PlainJob[Any]:
        """A job of a type that is served elsewhere. Its arguments are JSON's own values, since nothing here
        says that the task would make anything else of them, unless this app defines the task too."""
        if task := self.tasks.get(type):
            args = task.signature.as_json(args)
        try:
            return untyped_job(type, args)
        except InvalidValue as error:
            raise InvalidValue(
                f"{error} A job that is built by its type's name has no annotations: import the task, "
                "or pass the value as JSON has it, such as `msgspec.to_builtins(value)`."
            ) from None

    def built_in_tasks(self, allow_scripts: bool, allow_hosts: Collection[str]) -> list[TaskDefinition]:
        """The tasks of reserved types that a worker with these permissions serves beside the app's own."""
        return []

    def _decorator(self, cls: type[TaskDefinition], name: Any, options: Mapping[str, Any]) -> Any:
        if callable(name):
            return self._decorator(cls, None, options)(name)

        def define(function: Callable[..., Any]) -> TaskDefinition:
            task = cls(name_of(function) if name is None else name, function, options)
            if (other := self.tasks.setdefault(task.name, task)) is not task:
                raise ConfigurationError(
                    f"the job type {task.name!r} is served by {origin_of(other.function)} already. "
                    f"Give {origin_of(function)} another name."
                )
            return task

        return define


def select_tasks(
    tasks: list[TaskDefinition], queues: Collection[str], types: Collection[str]
) -> list[TaskDefinition]:
    """The tasks in any of these queues or of any of these types; all of them if neither is given."""
    if not tasks:
        raise ConfigurationError("this app has no tasks. Import the modules that define them first.")
    for what, wanted, known in (
        ("queue", queues, {t.queue for t in tasks}),
        ("type", types, {t.name for t in tasks}),
    ):
        if isinstance(wanted, str):
            raise ConfigurationError(f"{what}s must be a list of names, such as [{wanted!r}].")
        for name in set(wanted) - known:
            raise ConfigurationError(f"no task of this app has the {what} {name!r}. {nearest(name, known)}")
    return [task for task in tasks if task.queue in queues or task.name in types or not (queues or types)]
