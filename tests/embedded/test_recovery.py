"""Whatever was killed or left behind, the next start() gives a working server."""

import os
import shutil
import signal
import subprocess

import psycopg
import pytest

from leafwork.embedded import EmbeddedServer, find_binaries, keeper
from leafwork.embedded.account import Account
from leafwork.errors import EmbeddedServerError


def test_a_killed_server_comes_back_under_the_same_dsn_with_its_commits(server, postmaster, ask, wait_until):
    dsn = server.start()
    ask(dsn, "CREATE TABLE kept AS SELECT 7")
    killed = postmaster()
    with psycopg.connect(dsn):
        os.kill(killed, signal.SIGKILL)
        assert server.start() == dsn
    assert postmaster() != killed
    assert ask(dsn, "TABLE kept") == 7


def test_start_waits_out_the_recovery_from_a_crashed_backend(server, folder, ask, wait_until):
    dsn = server.start()
    with psycopg.connect(dsn) as connection:
        os.kill(connection.info.backend_pid, signal.SIGKILL)
        wait_until(lambda: "terminated by signal 9" in (folder / "postgres.log").read_text())
    assert ask(server.start(), "SELECT 1") == 1


def test_a_stale_pid_that_now_names_another_process_is_ignored(server, folder, postmaster, ask):
    server.start()
    pid_file = folder / "data/postmaster.pid"
    _, rest = pid_file.read_text().split("\n", 1)
    server.close()
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, user=(folder / "data").stat().st_uid) as bystander:
        pid_file.write_text(f"{bystander.pid}\n{rest}")
        (folder / "server.lock").write_text(f"{bystander.pid}\n")
        assert ask(server.start(), "SELECT 1") == 1
        server.close()
        assert bystander.poll() is None


def test_a_caller_killed_during_initdb_leaves_nothing_in_the_way(place, program, wait_until, ask):
    user = program("EmbeddedServer(sys.argv[1]).start()", place / "new")
    wait_until((place / "new/data.new/PG_VERSION").exists)
    user.end()
    with EmbeddedServer(place / "new") as dsn:
        assert ask(dsn, "SELECT 1") == 1
    assert not (place / "new/data.new").exists()


def test_a_killed_keeper_is_replaced_by_the_next_start(folder, program, processes_naming, wait_until):
    user = program("server = EmbeddedServer(sys.argv[1])\nwhile True: print(server.start()); input()", folder)
    assert user.line()
    (pid,) = processes_naming("keeper.py", folder)
    os.kill(pid, signal.SIGKILL)
    wait_until(lambda: not processes_naming("keeper.py", folder))
    user.proceed()
    assert user.line()
    user.end()
    wait_until(lambda: not processes_naming(folder))


def test_a_socket_that_was_swept_away_is_made_again(server, folder, ask):
    dsn = server.start()
    shutil.rmtree(folder / "socket")
    assert server.start() == dsn
    assert ask(dsn, "SELECT 1") == 1


def test_the_server_of_a_deleted_folder_still_stops(server, folder, processes_naming, wait_until):
    server.start()
    shutil.rmtree(folder)
    server.close()
    wait_until(lambda: not processes_naming(folder))
    assert not folder.exists()


def test_a_folder_deleted_while_in_use_is_made_anew(server, folder, ask):
    dsn = server.start()
    ask(dsn, "CREATE TABLE gone ()")
    shutil.rmtree(folder)
    assert server.start() == dsn
    assert ask(dsn, "SELECT to_regclass('gone')") is None


def test_a_server_started_by_hand_is_left_alone(server, folder, place, postmaster):
    account = Account.for_data(folder / "data")
    account.make_private_folder(place / "own")
    pg_ctl = [find_binaries() / "pg_ctl", "-s", "-D", folder / "data", "-l", place / "own/log"]
    account.run([*pg_ctl, "start", "-o", f"-h '' -k {place / 'own'}"], check=True)
    try:
        pid = postmaster()
        with pytest.raises(EmbeddedServerError, match="that Leafwork did not start"):
            server.start()
        assert postmaster() == pid
    finally:
        account.run([*pg_ctl, "stop", "-m", "immediate"], check=True)


def test_a_failed_start_quotes_the_log_and_can_be_tried_again(server, folder, ask):
    overrides = folder / "data/postgresql.auto.conf"
    overrides.write_text("shared_buffers = 'plenty'\n")
    with pytest.raises(EmbeddedServerError, match=r'(?s)stopped while starting.*"shared_buffers": "plenty"'):
        server.start()
    overrides.write_text("")
    assert ask(server.start(), "SELECT 1") == 1


def test_a_long_log_is_cut_down_to_its_end(server, folder, wait_until):
    log = folder / "postgres.log"
    log.write_bytes(b"old line\n" * (keeper.LOG_LIMIT // 8) + b"recent line\n")
    server.start()
    wait_until(lambda: 0 < log.stat().st_size < keeper.LOG_LIMIT / 4 and b"recent line" in log.read_bytes())
