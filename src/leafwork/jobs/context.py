"""What a running handler knows about its job."""

from abc import ABC, abstractmethod
from contextvars import ContextVar
from datetime import datetime

from leafwork.errors import LeafworkError


class JobContext(ABC):
    """The job that is being run, as `current()` gives it."""

    @property
    @abstractmethod
    def id(self) -> int: ...

    @property
    @abstractmethod
    def type(self) -> str: ...

    @property
    @abstractmethod
    def root_id(self) -> int: ...

    @property
    @abstractmethod
    def attempt(self) -> int:
        """1 on the first try."""

    @property
    @abstractmethod
    def scheduled_for(self) -> datetime:
        """When this attempt was due, by the database's clock."""

    @property
    @abstractmethod
    def cancelled(self) -> bool:
        """True once the handler should stop. What it returns after seeing that is not used."""


running_job: ContextVar[JobContext] = ContextVar("leafwork.running_job")


def current() -> JobContext:
    """The job that the calling handler serves."""
    try:
        return running_job.get()
    except LookupError:
        raise LeafworkError("current() works only inside a handler that a worker runs.") from None
