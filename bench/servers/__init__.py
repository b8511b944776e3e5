"""The stores that contenders run on."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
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
