"""Starting the server and its keeper, both detached from the caller."""

import os
import platform
import shutil
import stat
import subprocess
import sys
import time
from pathlib import Path

from leafwork.embedded import keeper
from leafwork.embedded.account import Account
from leafwork.embedded.binaries import find_binaries
from leafwork.embedded.folder import PORT, Folder
from leafwork.embedded.initdb import make_data
from leafwork.embedded.locks import LockFile, run_program
from leafwork.embedded.status import Status
from leafwork.errors import EmbeddedServerError

# Long enough to replay a full WAL after a crash.
_START_SECONDS = 300.0

# Runs its arguments as a background process that is not the caller's child, and prints that one's pid.
# The process's own output goes to stderr.
_DETACHED = ("/bin/sh", "-c", '"$@" >&2 & echo $!', "sh")


def ensure_keeper(folder: Folder) -> None:
    with LockFile(folder.keeper_lock) as own:
        if not own.try_take():
            return
        with (
            LockFile(folder.users_lock) as users,
            LockFile(folder.server_lock) as server,
            folder.open_log() as log,
        ):
            fds = [own.fd, users.fd, server.fd]
            script = [sys.executable, "-I", "-S", keeper.__file__]
            run_program(
                [*_DETACHED, *script, *map(str, fds), folder.sockets],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=log,
                pass_fds=fds,
                cwd="/",
                start_new_session=True,
            )


def ensure_server(folder: Folder) -> str:
    """Return the dsn of a server that answers, waiting out one that is starting, stopping or dying."""
    deadline = None
    launched = False
    with LockFile(folder.server_lock) as lock:
        while deadline is None or time.monotonic() < deadline:
            if not keeper.is_alive(lock.fd):
                if launched:
                    raise _failure(folder, "stopped while starting")
                _launch(folder)
                launched = True
            elif status := Status.read(folder.data):
                if status.answers():
                    return status.dsn
                if status.is_ready and not status.has_socket:
                    # The socket file was deleted, as by a cleaner of /tmp. Only a restart makes a new one.
                    keeper.stop(lock.fd, str(folder.sockets))
            deadline = deadline or time.monotonic() + _START_SECONDS
            time.sleep(keeper.POLL_SECONDS)
    holders = f"its processes are those that have {folder.server_lock} open"
    raise _failure(folder, f"did not answer within {_START_SECONDS:.0f} seconds ({holders})")


def _launch(folder: Folder) -> None:
    binaries = _binaries_for(folder)
    account = Account.for_data(folder.data)
    account.require_access(folder.path)
    account.require_access(binaries)
    _remove_stale_pid_file(folder)
    with LockFile(folder.server_lock) as lock, folder.open_log() as log:
        # Emptied first, so that the lock is never held next to the pid of an earlier server.
        os.ftruncate(lock.fd, 0)
        lock.take()
        if not folder.data.exists():
            make_data(folder, binaries, account, lock)
        _make_socket_folder(folder.sockets, account)
        # On the command line, where not even ALTER SYSTEM can open a port or move the socket.
        quoted = '"' + str(folder.sockets).replace('"', '""') + '"'
        private = ["-h", "", "-p", str(PORT), "-k", quoted]
        # On macOS any other method leaves a commit in the drive's cache, which a power cut empties.
        durable = ["-c", "wal_sync_method=fsync_writethrough"] if platform.system() == "Darwin" else []
        account.run(
            [*_DETACHED, binaries / "postgres", "-D", folder.data, *private, *durable],
            stdout=lock.fd,
            stderr=log,
            pass_fds=[lock.fd],
        )


def _binaries_for(folder: Folder) -> Path:
    major = folder.major
    try:
        return find_binaries(major)
    except EmbeddedServerError as error:
        if major is None:
            raise
        raise EmbeddedServerError(
            f"{folder.path} was made by PostgreSQL {major}, and no other version can open it. {error}"
        ) from error


def _remove_stale_pid_file(folder: Folder) -> None:
    """PostgreSQL will not start if any process has the pid in this file, even after the pid was reused.

    The server lock is free here, which proves that the server which Leafwork started is gone.
    """
    status = Status.read(folder.data)
    if status and status.data.resolve() == folder.data and status.answers():
        raise EmbeddedServerError(
            f"{folder.data} is in use by a PostgreSQL server that Leafwork did not start. "
            f"Stop that one first: pg_ctl stop -D '{folder.data}'"
        )
    (folder.data / "postmaster.pid").unlink(missing_ok=True)


def _make_socket_folder(path: Path, account: Account) -> None:
    """Made anew each time. That removes a killed server's socket, and never trusts another user's folder."""
    if os.path.lexists(path):
        found = path.lstat()
        if not stat.S_ISDIR(found.st_mode) or found.st_uid not in (account.uid, os.geteuid()):
            raise EmbeddedServerError(
                f"{path} is needed for the embedded server's socket, but is not a folder of this user. "
                "Remove it, or give the server another path."
            )
        shutil.rmtree(path)
    account.make_private_folder(path)


def _failure(folder: Folder, what: str) -> EmbeddedServerError:
    ending = "\n".join(folder.log.read_text(errors="replace").splitlines()[-8:])
    return EmbeddedServerError(
        f"The embedded server in {folder.path} {what}. "
        f"Mend what {folder.log} reports and try again:\n{ending}"
    )
