"""`leafwork worker`."""

import asyncio
import sys
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from leafwork.app import client_of
from leafwork.cli.target import ENVIRONMENT, Location, load_app
from leafwork.errors import ConfigurationError
from leafwork.jobs.options import whole_number
from leafwork.worker.logs import LogSettings
from leafwork.worker.settings import Settings, WorkerOptions

Logging = Annotated[LogSettings, Parameter(name="*", group="Logs")]
DEFAULT_LOGGING = LogSettings()


def _address(text: str) -> tuple[str, int]:
    host, _, port = text.rpartition(":")
    if not port.isdecimal() or not 0 < int(port) < 65536:
        raise ConfigurationError(f"--health takes PORT or HOST:PORT, not {text!r}.")
    return host.strip("[]") or "127.0.0.1", int(port)


def worker(
    app: str,
    *,
    processes: int = 1,
    concurrency: int = Settings.concurrency,
    queues: Annotated[tuple[str, ...], Parameter("--queue", show_default=False)] = (),
    types: Annotated[tuple[str, ...], Parameter("--type", show_default=False)] = (),
    grace: float = Settings.grace,
    lease: float = Settings.lease,
    drain: bool = Settings.drain,
    allow_scripts: bool = Settings.allow_scripts,
    allow_hosts: Annotated[tuple[str, ...], Parameter("--allow-host", show_default=False)] = (),
    health: str | None = None,
    reload: bool = False,
    logging: Logging = DEFAULT_LOGGING,
    location: Location = ENVIRONMENT,
) -> int:
    """Serve an app's tasks.

    Parameters
    ----------
    app
        The app, as module:name.
    processes
        How many worker processes to keep running.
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
    allow_scripts
        Run models' Python and JavaScript script tasks. Whoever can deploy a model can then run code here.
    allow_hosts
        Serve models' HTTP connector, and let it call this host. May be repeated.
    health
        Answer HTTP liveness probes on PORT (of 127.0.0.1) or HOST:PORT.
    reload
        Restart when a Python file in the working folder changes.
    """
    from leafwork.worker.supervision.process import ProcessConfig
    from leafwork.worker.supervision.supervisor import Supervisor

    count, address = whole_number(processes, "--processes", high=1000), health and _address(health)
    options = WorkerOptions(
        concurrency=concurrency, queues=queues, types=types, grace=grace, lease=lease, drain=drain
    )
    options.update({"allow_scripts": allow_scripts, "allow_hosts": allow_hosts})
    with location.apply(load_app(app)) as loaded:
        # A mistake in the options, the annotations or the address is reported once, and here.
        loaded.worker(**options)
        loaded.job_types.all()
        logging.apply()
        command = [sys.executable, "-m", "leafwork.cli.worker_process"]
        config = ProcessConfig(command, app, loaded.url, loaded.schema, Settings.of(options), logging)
        supervisor = Supervisor(client_of(loaded).database, config, count)
        return 0 if asyncio.run(supervisor.run(address or None, Path.cwd() if reload else None)) else 1
