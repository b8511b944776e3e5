"""File locks. The kernel drops them however their holder ends, so none is ever stale."""

import fcntl
import os
import subprocess
from collections.abc import Collection, Sequence
from contextlib import suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any, Self


class LockFile:
    """An open lock file. A forked child inherits none; a program inherits one only through `pass_fds`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.fd = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
        _open_files.add(self)
        self._identity = os.fstat(self.fd)

    @property
    def is_open(self) -> bool:
        return self in _open_files

    @property
    def is_current(self) -> bool:
        """Whether this is open in this process, and the file has been neither moved nor deleted."""
        try:
            return self.is_open and os.path.samestat(self._identity, self.path.stat())
        except FileNotFoundError:
            return False

    def share(self) -> None:
        fcntl.flock(self.fd, fcntl.LOCK_SH)

    def take(self) -> None:
        fcntl.flock(self.fd, fcntl.LOCK_EX)

    def try_take(self) -> bool:
        try:
            fcntl.flock(self.fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True

    def release(self) -> None:
        fcntl.flock(self.fd, fcntl.LOCK_UN)

    def close(self) -> None:
        """Drop this process's hold. A program that was handed the descriptor keeps the lock."""
        # Removing decides atomically which thread closes the descriptor.
        with suppress(KeyError):
            _open_files.remove(self)
            os.close(self.fd)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()


_open_files: set[LockFile] = set()
_passed_fds: ContextVar[Collection[int]] = ContextVar("leafwork.passed_fds", default=())


def run_program(
    command: Sequence[str | Path], pass_fds: Collection[int] = (), **options: Any
) -> subprocess.CompletedProcess[bytes]:
    """As `subprocess.run`. gevent's version starts a program by `os.fork`, which would close its locks."""
    token = _passed_fds.set(pass_fds)
    try:
        return subprocess.run(command, pass_fds=pass_fds, **options)
    finally:
        _passed_fds.reset(token)


def _close_inherited() -> None:
    for file in list(_open_files):
        if file.fd not in _passed_fds.get():
            file.close()


os.register_at_fork(after_in_child=_close_inherited)
