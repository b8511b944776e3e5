"""The server runs for exactly as long as it has users."""

import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import psycopg

from leafwork.embedded import EmbeddedServer

USER = "print(EmbeddedServer(sys.argv[1]).start()); input()"


def test_the_server_stops_when_its_last_user_closes(server, folder, postmaster, ask):
    with EmbeddedServer(folder) as dsn:
        assert server.start() == dsn
    assert ask(dsn, "SELECT 1") == 1
    server.close()
    assert postmaster() is None


def test_starting_twice_needs_one_close_and_closing_twice_is_harmless(server, postmaster):
    server.close()
    assert server.start() == server.start()
    server.close()
    assert postmaster() is None
    server.close()


def test_processes_that_start_at_once_share_one_new_server(place, program, ask):
    code = "print('ready'); input(); " + USER
    users = [program(code, place / "new") for _ in range(4)]
    assert [user.line() for user in users] == ["ready"] * 4
    for user in users:
        user.proceed()
    dsns = {user.line() for user in users}
    with EmbeddedServer(place / "new") as dsn:
        assert dsns == {dsn}
        assert (place / "new/postgres.log").read_text().count("starting PostgreSQL") == 1


def test_threads_that_start_and_close_at_once_always_get_a_working_server(folder, postmaster, ask):
    def visit(_):
        with EmbeddedServer(folder) as dsn:
            return ask(dsn, "SELECT 1")

    with ThreadPoolExecutor(3) as pool:
        assert sum(pool.map(visit, range(30))) == 30
    assert postmaster() is None


def test_threads_may_share_one_object(server, postmaster):
    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(lambda _: server.start(), range(8)))) == 1
        list(pool.map(lambda _: server.close(), range(8)))
    assert postmaster() is None


def test_a_server_with_no_free_connection_can_still_be_joined(server, folder):
    settings = "max_connections = 3\nsuperuser_reserved_connections = 0\n"
    (folder / "data/postgresql.auto.conf").write_text(settings)
    dsn = server.start()
    with ExitStack() as connections:
        with suppress(psycopg.OperationalError):
            while True:
                connections.enter_context(psycopg.connect(dsn))
        with EmbeddedServer(folder) as joined:
            assert joined == dsn


def test_the_server_outlives_the_process_that_started_it(server, folder, program, postmaster, ask):
    first = program(USER, folder)
    dsn = first.line()
    pid = postmaster()
    server.start()
    first.end()
    assert ask(dsn, "SELECT 1") == 1
    assert postmaster() == pid


def test_a_process_that_exits_without_closing_lets_go(folder, program, postmaster, wait_until):
    user = program(USER, folder)
    assert user.line()
    user.proceed()
    wait_until(lambda: postmaster() is None)


def test_nothing_is_left_running_after_the_last_user_is_killed(folder, program, processes_naming, wait_until):
    user = program(USER, folder)
    assert user.line()
    user.end()
    wait_until(lambda: not processes_naming(folder))


def test_ctrl_c_does_not_reach_the_server(folder, program):
    code = """
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        connection = psycopg.connect(EmbeddedServer(sys.argv[1]).start())
        print("ready")
        signal.sigwait([signal.SIGINT])
        print(connection.execute("SELECT 'working'").fetchone()[0])
    """
    user = program(code, folder)
    assert user.line() == "ready"
    user.signal_group(signal.SIGINT)
    assert user.line() == "working"


def test_a_forked_child_cannot_stop_the_server_under_its_parent(folder, program):
    code = """
        server = EmbeddedServer(sys.argv[1])
        connection = psycopg.connect(server.start())
        for steps in [[server.close], [server.start, server.close], [server.start]]:
            if os.fork() == 0:
                for step in steps:
                    step()
                os._exit(0)
            assert os.wait()[1] == 0
        print(connection.execute("SELECT 'working'").fetchone()[0])
    """
    assert program(code, folder).line() == "working"


def test_a_forked_child_that_starts_is_a_user_of_its_own(folder, program, postmaster, wait_until, ask):
    code = """
        server = EmbeddedServer(sys.argv[1])
        dsn = server.start()
        joined, tell = os.pipe()
        if os.fork() == 0:
            server.start()
            os.write(tell, b".")
            input()
        else:
            os.read(joined, 1)
            server.close()
            print(dsn)
    """
    user = program(code, folder)
    assert ask(user.line(), "SELECT 1") == 1
    user.proceed()
    wait_until(lambda: postmaster() is None)


def test_children_that_never_start_do_not_keep_the_server_alive(folder, program, postmaster, wait_until):
    code = """
        EmbeddedServer(sys.argv[1]).start()
        subprocess.Popen(["sleep", "100"], close_fds=False)
        if os.fork() == 0:
            signal.pause()
        print("ready")
        os._exit(0)
    """
    assert program(code, folder).line() == "ready"
    wait_until(lambda: postmaster() is None)


def test_a_program_under_gevent_starts_and_stops_the_server(spawn, folder, postmaster):
    code = (
        "from gevent import monkey; monkey.patch_all()\n"
        "import sys, psycopg, leafwork.embedded\n"
        "with leafwork.embedded.EmbeddedServer(sys.argv[1]) as dsn: psycopg.connect(dsn).close()"
    )
    assert spawn("-c", code, folder).wait(50) == 0
    assert postmaster() is None
