import os
import select
import shutil
import signal
import subprocess
import sys
import tempfile
import textwrap
from contextlib import suppress
from pathlib import Path

import psycopg
import pytest

from leafwork.embedded import EmbeddedServer

PRELUDE = """
import os, signal, subprocess, sys
import psycopg
from leafwork.embedded import EmbeddedServer, find_binaries
from leafwork.errors import EmbeddedServerError
"""


class Program:
    """A Python process in a process group of its own, as if started from a terminal."""

    def __init__(self, code, *arguments, **env):
        self.process = subprocess.Popen(
            [sys.executable, "-u", "-c", PRELUDE + textwrap.dedent(code), *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            env=os.environ | {name: str(value) for name, value in env.items()},
            start_new_session=True,
        )

    def line(self):
        assert select.select([self.process.stdout], [], [], 100)[0], "the program printed nothing"
        return self.process.stdout.readline().decode().strip()

    def proceed(self):
        self.process.stdin.write(b"\n")

    def signal_group(self, number):
        os.killpg(self.process.pid, number)

    def end(self):
        with self.process, suppress(ProcessLookupError, PermissionError):
            self.signal_group(signal.SIGKILL)


@pytest.fixture
def program(place):
    started = []

    def start(code, *arguments, **env):
        started.append(Program(code, *arguments, **env))
        return started[-1]

    yield start
    for each in started:
        each.end()


def reachable_folder():
    """Unlike tmp_path, short enough for a socket and open to the user who may run root's server."""
    path = Path(tempfile.mkdtemp(dir="/tmp")).resolve()
    path.chmod(0o755)
    yield path
    shutil.rmtree(path, ignore_errors=True)


place = pytest.fixture(reachable_folder, name="place")
lasting_place = pytest.fixture(reachable_folder, name="lasting_place", scope="session")


@pytest.fixture(scope="session")
def template(lasting_place):
    with EmbeddedServer(lasting_place / "db"):
        return lasting_place / "db"


@pytest.fixture
def folder(place, template):
    """A stopped server's folder. Copying one is several times faster than initdb."""
    subprocess.run(["cp", "-a", template, place / "db"], check=True)
    return place / "db"


@pytest.fixture
def server(folder):
    server = EmbeddedServer(folder)
    yield server
    server.close()


@pytest.fixture
def ask():
    def ask(dsn, statement):
        with psycopg.connect(dsn, autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchone()[0] if cursor.description else None

    return ask


@pytest.fixture
def postmaster(folder):
    """Reads the pid of the server in `folder`, or None once it has shut down."""

    def postmaster():
        with suppress(FileNotFoundError):
            return int((folder / "data/postmaster.pid").read_text().split()[0])

    return postmaster


@pytest.fixture
def processes_naming():
    def processes_naming(*words):
        listing = subprocess.check_output(["ps", "-Aww", "-o", "pid=,args="], text=True).splitlines()
        return [int(line.split()[0]) for line in listing if all(str(word) in line for word in words)]

    return processes_naming
