"""The stores that contenders run on."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Protocol

CACHE = Path(__file__).parent.parent / ".cache"


@dataclass(frozen=True)
class Database:
    address: str
    settle: Callable[[bool], None] = lambda preloaded: None
    """Called just before the clock starts, so that no trial pays for its own set-up."""


class Server(Protocol):
    description: str

    def fresh_database(self) -> AbstractContextManager[Database]: ...


Starter = Callable[[Path], AbstractContextManager[Server]]


@contextmanager
def running(starters: Mapping[str, Starter], data_dir: Path) -> Iterator[dict[str, Server]]:
    """Gives a server for each name. Names that have the same starter share one."""
    data_dir.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=data_dir.resolve()) as folder, ExitStack() as stack:
        distinct = enumerate(dict.fromkeys(starters.values()))
        servers = {start: stack.enter_context(start(Path(folder, str(n)))) for n, start in distinct}
        yield {name: servers[start] for name, start in starters.items()}
