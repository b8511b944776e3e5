"""Using the server in a folder: the first process to come starts it, and the last to leave stops it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from leafwork.embedded import keeper
from leafwork.embedded.folder import Folder
from leafwork.embedded.launch import ensure_keeper, ensure_server
from leafwork.embedded.locks import LockFile
from leafwork.errors import EmbeddedServerError


class EmbeddedServer:
    """One user of the PostgreSQL server in `path`, which runs for as long as it has any.

    A forked child is not a user until it calls `start()` itself.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser().absolute()
        self._membership: LockFile | None = None

    def start(self) -> str:
        """Join the server, making, starting or reviving it as needed, and return its libpq string."""
        try:
            folder = Folder(Path(os.path.realpath(self.path)))
            folder.claim()
            with _one_at_a_time(folder):
                return self._join(folder)
        except OSError as error:
            raise EmbeddedServerError(
                f"The embedded server in {self.path} could not start: {error}. "
                "It needs a folder that this user owns and can write to."
            ) from error

    def close(self) -> None:
        """Stop using the server. For the last user, this returns once the server has stopped."""
        membership = self._membership
        if membership is None:
            return
        try:
            if membership.is_current:
                folder = Folder(membership.path.parent)
                with _one_at_a_time(folder):
                    _leave(folder, membership)
        except FileNotFoundError:
            pass  # The folder is being deleted. The keeper needs no path to stop its server.
        finally:
            membership.close()

    def __enter__(self) -> str:
        return self.start()

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    def _join(self, folder: Folder) -> str:
        if previous := self._membership:
            if previous.is_current:
                return _ensure_running(folder)
            previous.close()
        membership = self._membership = LockFile(folder.users_lock)
        try:
            membership.share()
            return _ensure_running(folder)
        except BaseException:
            membership.close()
            raise


@contextmanager
def _one_at_a_time(folder: Folder) -> Iterator[None]:
    """One join or leave at a time. Each call opens the file anew, so it orders threads as well."""
    with LockFile(folder.join_lock) as lock:
        lock.take()
        yield


def _ensure_running(folder: Folder) -> str:
    # The keeper comes first, so that a caller killed in between leaves no server that nothing would stop.
    ensure_keeper(folder)
    return ensure_server(folder)


def _leave(folder: Folder, membership: LockFile) -> None:
    if not membership.is_open:
        return  # Another thread was first.
    with membership, LockFile(folder.server_lock) as server:
        membership.release()
        if not membership.try_take():
            # Either other users remain, and this returns at once, or the keeper is stopping the server.
            membership.share()
        elif not keeper.stop(server.fd, str(folder.sockets)):
            raise EmbeddedServerError(
                f"The embedded server in {folder.path} did not stop when told to. See {folder.log}, "
                f"and end the processes that have {folder.server_lock} open."
            )
