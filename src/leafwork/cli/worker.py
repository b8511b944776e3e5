"""`leafwork worker`."""

import logging
from typing import Annotated

from cyclopts import Parameter

from leafwork.cli.target import ENVIRONMENT, Location, load_app
from leafwork.worker.settings import Settings


def worker(
    app: str,
    *,
    concurrency: int = Settings.concurrency,
    queues: Annotated[tuple[str, ...], Parameter("--queue", show_default=False)] = (),
    types: Annotated[tuple[str, ...], Parameter("--type", show_default=False)] = (),
    grace: float = Settings.grace,
    lease: float = Settings.lease,
    drain: bool = False,
    location: Location = ENVIRONMENT,
) -> None:
    """Serve an app's tasks.

    Parameters
    ----------
    app
        The app, as module:name.
    concurrency
        How many jobs a process runs at once.
    queues
        Serve this queue. May be repeated. Without --queue or --type, every task is served.
    types
        Serve this job type. May be repeated.
    grace
        The seconds that running jobs get to finish after SIGTERM or Ctrl-C.
    lease
        The seconds within which the jobs of a lost worker go to another.
    drain
        Exit when no work is left.
    """
    with location.apply(load_app(app)) as loaded:
        logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
        logging.getLogger("leafwork").setLevel(logging.INFO)
        loaded.work(
            concurrency=concurrency, queues=queues, types=types, grace=grace, lease=lease, drain=drain
        )
