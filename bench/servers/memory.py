"""No store at all, for a contender that keeps its state in its own process."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path

from bench.servers import Database, Server


class Memory:
    description = "memory only, with nothing stored"

    def fresh_database(self) -> AbstractContextManager[Database]:
        return nullcontext(Database(""))


@contextmanager
def start(_: Path) -> Iterator[Server]:
    yield Memory()
