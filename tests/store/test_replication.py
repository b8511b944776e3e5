"""Logical replication to a second server, and a cutover to it."""

import subprocess

import psycopg
import pytest
from sample import double, explode, total

from leafwork.embedded import EmbeddedServer, find_binaries


def ask(dsn, statement):
    with psycopg.connect(dsn, autocommit=True) as conn:
        cursor = conn.execute(statement)
        return cursor.fetchall() if cursor.description else None


def test_every_table_can_be_published(app, sql):
    unfit = """
        select relname from pg_class where relnamespace = %s::regnamespace and relkind = 'r'
        and (relpersistence <> 'p' or relreplident <> 'f' and not exists (
            select from pg_index where indrelid = pg_class.oid and indisprimary and indimmediate))"""
    assert sql(unfit, app.schema) == []


def test_every_sequence_that_gives_ids_is_followed(app, sql):
    unfollowed = """
        select sequencename from pg_sequences where schemaname = %s
        except select sequence from sequence_use"""
    assert sql(unfollowed, app.schema) == [("notify_throttle",)]


@pytest.fixture
def servers(new_folder):
    new_folder.mkdir(mode=0o711)
    with EmbeddedServer(new_folder / "old") as old:
        ask(old, "alter system set wal_level = logical")
    with EmbeddedServer(new_folder / "old") as old, EmbeddedServer(new_folder / "new") as new:
        ask(new, "alter system set wal_retrieve_retry_interval = 10")
        ask(new, "alter system set max_sync_workers_per_subscription = 3")
        ask(new, "select pg_reload_conf()")
        yield old, new


def work_of_every_sort(app, name):
    app.task(name)(lambda: None)
    with psycopg.connect(app.dsn) as conn:
        conn.execute("select leafwork.enqueue(%s)", [name])
    app.enqueue(double.job(1)).cancel()
    app.enqueue_many(
        [explode.job(), app.job(name), total.job() << [double.job(2).options(group="g", unique="u")]]
    )
    app.work(drain=True)


def test_after_a_cutover_no_id_or_index_is_used_again(servers, new_app, wait_until):
    old, new = servers
    with new_app(old) as before, new_app(new) as after:
        before.migrate()
        work_of_every_sort(before, "copied")
        dump = subprocess.check_output([find_binaries() / "pg_dump", "--schema-only", old])
        subprocess.run([find_binaries() / "psql", "-q", new], input=dump, check=True, capture_output=True)
        ask(old, "create publication everything for all tables")
        quoted = old.replace("'", "''")
        ask(new, f"create subscription everything connection '{quoted}' publication everything")
        wait_until(
            lambda: not ask(new, "select 1 from pg_subscription_rel where srsubstate not in ('r', 's')")
        )

        ask(old, "select setval('leafwork.job_id', 5000), setval('leafwork.job_type_index', 5000)")
        work_of_every_sort(before, "streamed")
        ask(old, "select leafwork.roll_up(1000)")
        waiting = before.enqueue(double.job(21))
        ask(old, "select setval('leafwork.job_id', 9000)")
        deleted = before.enqueue(double.job(0))
        deleted.cancel()
        deleted.delete()
        before.job_types.pause("streamed")
        wait_until(lambda: ask(new, "select 1 from leafwork.paused_type"))
        ask(new, "drop subscription everything")

        assert after.enqueue(double.job(1)).id > deleted.id
        assert after.job_types.intern("later") > before.job_types.index("streamed")
        work_of_every_sort(after, "later")
        assert after.handle(waiting.id).result(0) == 42
        assert [finding for finding in after.diagnose() if finding.level == "error"] == []


def restart_sequences(app, sql):
    for [name] in sql("select sequencename from pg_sequences where schemaname = %s", app.schema):
        sql(f"alter sequence {name} restart")


@pytest.mark.parametrize("first", ["plain enqueue", "tree", "signal", "worker"])
def test_a_copy_that_fired_no_trigger_is_mended_at_its_first_use(app, sql, first):
    app.enqueue(double.job(1))
    pruned = app.enqueue(double.job(1).options(delay=1000))
    sql("select roll_up(1000)")
    pruned.cancel()
    pruned.delete()
    restart_sequences(app, sql)
    assert "job_id" in str([finding for finding in app.diagnose() if finding.check == "sequences"])
    if first == "worker":
        app.work(drain=True)
    elif first == "signal":
        app.broadcast("nobody listens")
    else:
        tree = double.job(1) if first == "plain enqueue" else total.job() << [double.job(1)]
        assert app.enqueue(tree).id > pruned.id
    assert [finding.level for finding in app.diagnose() if finding.check == "sequences"] == ["ok"]
