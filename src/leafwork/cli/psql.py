"""`leafwork psql`."""

import os
import shutil
import signal
import subprocess
from typing import Annotated

from cyclopts import Parameter

from leafwork.app import client_of
from leafwork.cli.target import ENVIRONMENT, Target


def psql(
    *arguments: Annotated[str, Parameter(allow_leading_hyphen=True)], target: Target = ENVIRONMENT
) -> int:
    """Open psql on the database, with any further arguments. An embedded server runs meanwhile."""
    from leafwork.embedded import find_binaries

    with target.open() as app:
        # Every user of the machine can read a command line, but not an environment.
        address, password = client_of(app).database.dsn_and_password()
        environment = {**os.environ, "PGPASSWORD": password} if password else None
        command = [shutil.which("psql") or find_binaries() / "psql", "--dbname", address, *arguments]
        signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C is for psql's query
        return subprocess.call(command, env=environment)
