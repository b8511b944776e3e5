"""Finding and downloading PostgreSQL."""

import os

import pytest

from leafwork.embedded import EmbeddedServer, find_binaries
from leafwork.errors import EmbeddedServerError

DOWNLOAD = """
from leafwork.embedded.download import downloaded_binaries
try:
    print(downloaded_binaries(int(sys.argv[1])))
except EmbeddedServerError as error:
    print(error)
"""


@pytest.fixture
def installed(monkeypatch):
    found = find_binaries().resolve()
    monkeypatch.delenv("LEAFWORK_POSTGRES_BIN", raising=False)
    return found


def test_the_variable_wins(installed, place, monkeypatch):
    (place / "bin").symlink_to(installed)
    monkeypatch.setenv("LEAFWORK_POSTGRES_BIN", str(place / "bin"))
    assert find_binaries() == place / "bin"


def test_a_variable_that_names_no_server_is_an_error(place, monkeypatch):
    monkeypatch.setenv("LEAFWORK_POSTGRES_BIN", str(place))
    with pytest.raises(EmbeddedServerError, match=r"LEAFWORK_POSTGRES_BIN names .* no working 'postgres'"):
        find_binaries()


def test_path_is_searched_through_links_and_past_client_packages(installed, place, monkeypatch):
    for name, program in [("client", "psql"), ("links", "postgres")]:
        (place / name).mkdir()
        (place / name / program).symlink_to(installed / program)
    monkeypatch.setenv("PATH", f"{place / 'client'}:{place / 'links'}")
    assert find_binaries() == installed


def test_an_unsupported_major_is_an_error():
    with pytest.raises(EmbeddedServerError, match="Use one of 14 to 18"):
        find_binaries(13)


def test_without_the_extra_the_error_says_how_to_install_it(program):
    message = program("sys.modules['rattler'] = None" + DOWNLOAD, "18").line()
    assert "pip install '.[embedded]'" in message


@pytest.mark.skipif(os.environ.get("CI") != "true", reason="downloads PostgreSQL; set CI=true to run it")
@pytest.mark.timeout(300)
def test_a_download_survives_a_kill_and_rivals_and_its_folder_remembers_the_major(
    place, program, wait_until, monkeypatch, capfd, ask
):
    monkeypatch.setenv("HOME", str(place))
    monkeypatch.setenv("XDG_CACHE_HOME", str(place / "cache"))
    killed = program(DOWNLOAD, "14")
    wait_until(lambda: any(place.glob("**/postgresql-14.new/*")))
    killed.end()
    capfd.readouterr()

    rivals = [program(DOWNLOAD, "14") for _ in range(2)]
    (binaries,) = {rival.line() for rival in rivals}
    assert capfd.readouterr().err.count("Downloading PostgreSQL 14") == 1
    assert not any(place.glob("**/postgresql-14.new"))

    monkeypatch.setenv("LEAFWORK_POSTGRES_BIN", binaries)
    with EmbeddedServer(place / "db") as dsn:
        assert ask(dsn, "SELECT timestamptz '2030-01-01 00:00Z' AT TIME ZONE 'Asia/Tokyo'").hour == 9
    monkeypatch.delenv("LEAFWORK_POSTGRES_BIN")
    with EmbeddedServer(place / "db") as dsn:
        assert ask(dsn, "SHOW server_version").startswith("14.")
