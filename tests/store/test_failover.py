"""The primary dies, and a synchronous streaming replica takes over."""

import os
import signal

import misbehaving_tasks as tasks
import psycopg
import pytest
from psycopg.conninfo import conninfo_to_dict, make_conninfo
from sample import double, fibonacci, total

from leafwork.embedded import EmbeddedServer, find_binaries
from leafwork.embedded.account import Account
from leafwork.embedded.folder import Folder


def ask(dsn, statement):
    with psycopg.connect(dsn, autocommit=True) as conn:
        cursor = conn.execute(statement)
        return cursor.fetchall() if cursor.description else None


@pytest.fixture
def pair(new_folder, wait_until):
    new_folder.mkdir(mode=0o711)
    with EmbeddedServer(new_folder / "primary") as primary:
        (copy := Folder(new_folder / "replica")).claim()
        (account := Account.for_data(copy.data)).make_private_folder(copy.data)
        options = "--write-recovery-conf", "--checkpoint=fast", "--no-sync"
        account.run([find_binaries() / "pg_basebackup", *options, "-d", primary, "-D", copy.data], check=True)
        with EmbeddedServer(copy.path) as replica:
            ask(primary, "alter system set synchronous_standby_names = '*'")
            ask(primary, "select pg_reload_conf()")
            wait_until(lambda: ask(primary, "select sync_state from pg_stat_replication") == [("sync",)])
            yield primary, replica


@pytest.mark.parametrize("order", [1, -1], ids=["primary first", "replica first"])
def test_workers_follow_a_promotion_and_nothing_committed_is_lost(
    pair, order, new_folder, new_app, spawn_worker, diary, wait_until
):
    primary, replica = pair
    hosts = ",".join(conninfo_to_dict(dsn)["host"] for dsn in pair[::order])
    with new_app(make_conninfo(primary, host=hosts, target_session_attrs="read-write")) as app:
        app.migrate()
        ask(primary, "create table leafwork.written (n integer)")
        worker = spawn_worker(app, "--processes", 2)
        long = app.enqueue(tasks.until_told.job(diary.path))
        wait_until(diary.pids)
        tree = app.enqueue(fibonacci.job(16))
        writes = app.enqueue(
            total.job() << [tasks.write.job(n).options(group="g", max_attempts=5) for n in range(100)]
        )
        wait_until(lambda: writes.status().counts.get("succeeded"))
        last = app.enqueue(double.job(21))

        # SIGQUIT ends every process of the server at once, with no checkpoint.
        os.kill(int((new_folder / "primary/data/postmaster.pid").read_text().split()[0]), signal.SIGQUIT)
        wait_until(lambda: not ask(replica, "select 1 from pg_stat_wal_receiver where status = 'streaming'"))
        assert ask(replica, "select pg_promote()") == [(True,)]

        diary.go()
        assert [handle.result(60) for handle in (last, tree, writes, long)] == [42, 987, 4950, 1]
        assert ask(replica, "select n from leafwork.written order by n") == [(n,) for n in range(100)]
        assert (len(diary.pids()), app.enqueue(double.job(1)).result(30)) == (1, 2)
        assert [finding for finding in app.diagnose() if finding.level == "error"] == []
        worker.kill()
