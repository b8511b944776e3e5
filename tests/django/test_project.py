"""Django's settings are global to a process, so the project beside this file runs in its own."""

import re
import subprocess
from pathlib import Path

import psycopg
import pytest

PROJECT = Path(__file__).parent / "project"


@pytest.fixture
def database(new_database):
    return new_database()


@pytest.fixture
def manage(spawn, database, tmp_path):
    environment = {"PROJECT_DSN": database, "PYTHONPATH": ""}

    def run(*arguments):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        process = spawn(PROJECT / "manage.py", *arguments, env=environment, cwd=tmp_path, **pipes)
        out, err = process.communicate(timeout=100)
        assert process.returncode == 0, out + err
        return out, err

    return run


def test_the_projects_own_tests_pass(manage):
    _, report = manage("test", "library", "--noinput")
    written = (PROJECT / "library/tests.py").read_text().count("def test_")
    assert re.search(rf"Ran {written} tests in .*\s+OK\n", report)


def test_manage_py_migrates_and_runs_a_worker(manage, database):
    assert manage("leafwork", "migrate")[0] == "Schema background was migrated.\n"
    with psycopg.connect(database, autocommit=True) as conn:
        conn.execute("""select background.enqueue('library.chores.dust', '{"args": [], "kwargs": {}}')""")
        manage("leafwork", "worker", "--drain", "--queue", "default")
        assert conn.execute("select result ->> 'value' from background.jobs").fetchall() == [("dusted",)]
