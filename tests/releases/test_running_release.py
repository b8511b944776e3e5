"""A worker of 0.1.0, as it was released, that is still at work while the database is migrated."""

import subprocess
import tarfile

import psycopg
import pytest
from releases.archive import ROOT

from leafwork import App

RELEASED = "3a532a8"

PROGRAM = """
import sys, time
from leafwork import App, Results, current

app = App()


@app.task
def pay(n: int) -> int:
    time.sleep(0.02)
    current().connection().execute("insert into paid values (%s)", [n])
    return n


@app.task
async def echo(n: int) -> int:
    return n


@app.finalizer
def total(parts: Results[int]) -> int:
    return sum(parts.values())


if __name__ == "__main__":
    app.migrate()
    for n in range(300):
        grouped = pay.job(n).options(group=f"g{n % 20}", unique=str(n))
        print(app.enqueue(total.job() << [grouped, *map(echo.job, range(10))]).id)
"""


@pytest.fixture
def released_source(tmp_path):
    archive = tmp_path / "released.tar"
    command = ["git", "-C", ROOT, "archive", "--output", archive, f"{RELEASED}:src"]
    try:
        subprocess.run(command, check=True, capture_output=True)
    except (OSError, subprocess.CalledProcessError):
        pytest.skip("needs git and the repository's history")
    with tarfile.open(archive) as files:
        files.extractall(tmp_path / "released", filter="data")
    return tmp_path / "released"


def test_it_says_that_it_is_too_old_and_its_jobs_are_finished_once(
    released_source, new_database, spawn, tmp_path, wait_until
):
    (tmp_path / "shop.py").write_text(PROGRAM)
    new = {"LEAFWORK_DATABASE_URL": (dsn := new_database())}
    old = {**new, "PYTHONPATH": str(released_source)}
    worker = "-m", "leafwork", "worker", "shop:app", "--lease", "2"
    with psycopg.connect(dsn, autocommit=True) as conn, App(dsn) as app, (tmp_path / "log").open("w") as log:
        conn.execute("create table paid (n integer)")
        roots = spawn("shop.py", env=old, cwd=tmp_path, stdout=subprocess.PIPE).communicate()[0].split()
        assert conn.execute("select revision from leafwork.version").fetchone() == (1,)
        spawn(*worker, "--concurrency", "4", env=old, cwd=tmp_path, stderr=log)
        wait_until(lambda: conn.execute("select count(*) > 10 from paid").fetchone()[0])

        assert app.migrate()

        assert app.jobs(state="waiting").list(), "the worker had finished before the migration"
        wait_until(lambda: "too new for this release of Leafwork" in (tmp_path / "log").read_text())
        spawn(*worker, env=new, cwd=tmp_path)
        assert [app.handle(root).result(60) for root in roots] == [n + 45 for n in range(300)]
        assert conn.execute("select array_agg(n order by n) from paid").fetchone() == (list(range(300)),)
        assert conn.execute("select max(attempt) from leafwork.jobs").fetchone() == (1,)
        assert [finding for finding in app.diagnose() if finding.level == "error"] == []
