"""What `leafwork worker` runs in each process that it supervises."""

import fcntl
import os
import signal
import sys
import threading

import msgspec

from leafwork.app import client_of
from leafwork.builtins import PLUGINS
from leafwork.cli.output import print_error
from leafwork.cli.target import load_app
from leafwork.errors import LeafworkError
from leafwork.worker.supervision.process_config import ProcessConfig
from leafwork.worker.worker import Worker


def _die_with_the_supervisor(lifeline: int) -> None:
    """Has this process group killed when the supervisor ends, which closes its end of the pipe `lifeline`."""
    if sys.platform == "linux":
        # The kernel does it, so it works even while a handler holds the interpreter's lock.
        fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpid())
        fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)

    def watch() -> None:
        os.read(lifeline, 1)
        os.killpg(0, signal.SIGKILL)

    threading.Thread(target=watch, name="leafwork-lifeline", daemon=True).start()


def main() -> None:
    config = msgspec.json.decode(sys.stdin.buffer.read(), type=ProcessConfig)
    _die_with_the_supervisor(config.parent_pipe)
    with load_app(config.app) as app:
        app.configure(config.url, config.schema)
        config.logging.apply()
        client = client_of(app)
        Worker(client.database, client.catalog, PLUGINS, config.settings, config).run()


if __name__ == "__main__":
    try:
        main()
    except LeafworkError as error:
        print_error(error)
        sys.exit(1)
