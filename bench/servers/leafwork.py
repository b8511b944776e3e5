"""`leafwork serve`, as a process of its own."""

import os
import secrets
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def serving(database_url: str) -> Iterator[tuple[str, str]]:
    """Gives the server's address and its token."""
    token = secrets.token_hex()
    command = [sys.executable, "-m", "leafwork", "serve", "--port", "0", "--database-url", database_url]
    command += ["--log-level", "warning"]
    environment = {**os.environ, "LEAFWORK_TOKEN": token}
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as server:
        assert server.stdout
        try:
            yield next(word for word in server.stdout.readline().split() if word.startswith("http://")), token
        finally:
            server.terminate()
