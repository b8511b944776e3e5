"""Which folders are accepted, and what the server in one is like."""

import stat
import sys
from pathlib import Path

import pytest
from psycopg.conninfo import conninfo_to_dict

from leafwork.embedded import EmbeddedServer, find_binaries
from leafwork.errors import EmbeddedServerError


def sockets_of(dsn):
    return Path(conninfo_to_dict(dsn)["host"])


def test_building_a_server_touches_nothing(place):
    EmbeddedServer(place / "db").close()
    assert list(place.iterdir()) == []


def test_a_new_folder_is_ignored_by_git(template):
    assert (template / ".gitignore").read_text() == "*\n"


def test_the_database_is_durable_utf8_and_independent_of_the_locale(server, ask):
    dsn = server.start()
    names = ["fsync", "synchronous_commit", "is_superuser", "server_encoding"]
    assert [ask(dsn, f"SHOW {name}") for name in names] == ["on", "on", "on", "UTF8"]
    assert ask(dsn, "SELECT datcollate FROM pg_database WHERE datname = current_database()") == "C"


def test_alter_system_changes_the_tuning_but_cannot_open_a_port(server, ask):
    dsn = server.start()
    assert ask(dsn, "SHOW shared_buffers") == "256MB"
    ask(dsn, "ALTER SYSTEM SET shared_buffers = '32MB'")
    ask(dsn, "ALTER SYSTEM SET listen_addresses = 'localhost'")
    server.close()
    assert server.start() == dsn
    assert ask(dsn, "SHOW shared_buffers") == "32MB"
    assert ask(dsn, "SHOW listen_addresses") == ""


def test_only_the_owner_can_reach_the_data_the_socket_and_the_log(server, folder):
    server.start()
    shared = [entry.name for entry in folder.iterdir() if entry.stat().st_mode & 0o077]
    assert set(shared) <= {".gitignore"}


def test_the_callers_postgres_variables_do_not_matter(server, monkeypatch, ask):
    for name in ["PGPORT", "PGUSER", "PGDATABASE", "PGDATA", "PGHOST"]:
        monkeypatch.setenv(name, "1")
    assert ask(server.start(), "SELECT current_user") == "postgres"


def test_a_path_may_have_spaces_quotes_and_other_alphabets(place, ask):
    path = place / 'it\'s a "café" $HOME \\' / "db"
    with EmbeddedServer(path) as dsn:
        assert ask(dsn, "SHOW data_directory") == str(path / "data")
        assert sockets_of(dsn) == path / "socket"


@pytest.mark.parametrize("name", ["long" * 40, "one,two"], ids=["long", "comma"])
def test_a_path_unfit_for_a_socket_gets_a_private_stand_in(folder, name, ask):
    path = folder.rename(folder.with_name(name))
    with EmbeddedServer(path) as dsn:
        assert ask(dsn, "SHOW data_directory") == str(path / "data")
        assert stat.S_IMODE(sockets_of(dsn).stat().st_mode) == 0o700
    assert not sockets_of(dsn).exists()


def test_a_link_in_place_of_the_sockets_folder_is_refused(server, folder, place):
    (folder / "socket").symlink_to(place)
    with pytest.raises(EmbeddedServerError, match="is not a folder of this user"):
        server.start()


def test_relative_paths_and_links_name_the_same_server(server, folder, place, monkeypatch):
    (place / "link").symlink_to(folder)
    monkeypatch.chdir(place)
    with EmbeddedServer("link") as dsn:
        assert server.start() == dsn


def test_a_folder_with_other_files_is_refused_untouched(place):
    (place / "thesis.tex").touch()
    with pytest.raises(EmbeddedServerError, match=r"holds other files \(such as 'thesis.tex'\)"):
        EmbeddedServer(place).start()
    assert [entry.name for entry in place.iterdir()] == ["thesis.tex"]


@pytest.mark.parametrize(("name", "cause"), [("file", "Not a directory"), ("a\nb", "line break")])
def test_an_impossible_path_is_refused(place, name, cause):
    (place / "file").touch()
    with pytest.raises(EmbeddedServerError, match=cause):
        EmbeddedServer(place / name).start()


def test_damaged_data_is_never_replaced(server, folder):
    (folder / "data/PG_VERSION").unlink()
    with pytest.raises(EmbeddedServerError, match="is damaged"):
        server.start()
    assert (folder / "data/global/pg_control").exists()


def test_data_of_another_major_is_refused_by_name(server, folder, monkeypatch):
    monkeypatch.setenv("LEAFWORK_POSTGRES_BIN", str(find_binaries()))
    version = folder / "data/PG_VERSION"
    actual = int(version.read_text())
    other = 14 if actual != 14 else 15
    version.write_text(f"{other}\n")
    with pytest.raises(EmbeddedServerError, match=f"made by PostgreSQL {other}.*holds PostgreSQL {actual}"):
        server.start()


def test_on_macos_the_server_is_told_to_write_through_the_drives_cache(server, ask, monkeypatch):
    if sys.platform == "darwin":
        assert ask(server.start(), "SHOW wal_sync_method") == "fsync_writethrough"
    else:  # where PostgreSQL lacks that method, and says that it was asked for it
        monkeypatch.setattr("platform.system", lambda: "Darwin")
        with pytest.raises(EmbeddedServerError, match='"wal_sync_method": "fsync_writethrough"'):
            server.start()
