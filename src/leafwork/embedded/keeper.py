"""The process that stops the server once nothing uses it, and limits the log's size until then.

It runs as a script on the standard library alone, which keeps it small. It is handed descriptors instead
of paths, so it still stops the right server after the folder was deleted or made anew.
"""

import fcntl
import os
import signal
import sys
import threading
import time
from contextlib import suppress

LOG_LIMIT = 8 * 2**20
LOG_KEPT = 2**20
LOG_CHECK_SECONDS = 5.0
POLL_SECONDS = 0.005

# A fast shutdown, then an immediate one. Neither loses a commit; the second leaves work for the next start.
SHUTDOWNS = ((signal.SIGINT, 60.0), (signal.SIGQUIT, 10.0))


def is_alive(server_lock: int) -> bool:
    """Whether any process of the server exists. Each inherits the lock. A pid might have been reused."""
    try:
        fcntl.flock(server_lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    fcntl.flock(server_lock, fcntl.LOCK_UN)
    return False


def stop(server_lock: int, socket_folder: str) -> bool:
    """Shut the server down, and say whether all of it is gone."""
    for shutdown, timeout in SHUTDOWNS:
        deadline = time.monotonic() + timeout
        while is_alive(server_lock) and time.monotonic() < deadline:
            # Repeated, because a server that has only just been launched may ignore the signal.
            if pid := os.pread(server_lock, 32, 0):
                with suppress(ProcessLookupError):
                    os.kill(int(pid), shutdown)
            time.sleep(POLL_SECONDS)
    with suppress(OSError):
        os.rmdir(socket_folder)  # noqa: PTH106 (pathlib would double this script's start-up time)
    return not is_alive(server_lock)


def bound_log(log: int) -> None:
    """Cut the log down to its end, in place: the server appends to it and never reopens it."""
    while True:
        size = os.fstat(log).st_size
        if size > LOG_LIMIT:
            _, _, whole_lines = os.pread(log, LOG_KEPT, size - LOG_KEPT).partition(b"\n")
            os.ftruncate(log, 0)
            os.write(log, whole_lines)
        time.sleep(LOG_CHECK_SECONDS)


def keep(keeper_lock: int, users_lock: int, server_lock: int, socket_folder: str) -> None:
    threading.Thread(target=bound_log, args=[sys.stderr.fileno()], daemon=True).start()
    # This lock is granted once no process uses the server. It is held until the keeper exits, so that a
    # process which comes to use the server meanwhile waits for the shutdown to finish.
    fcntl.flock(users_lock, fcntl.LOCK_EX)
    stop(server_lock, socket_folder)
    # Released before that one, so that such a process sees that it has to start a new keeper.
    fcntl.flock(keeper_lock, fcntl.LOCK_UN)


if __name__ == "__main__":
    keep(int(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3]), sys.argv[4])
