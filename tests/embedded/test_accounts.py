"""Root and ordinary users."""

import os
import pwd
import shutil
import stat

import pytest

from leafwork import embedded
from leafwork.embedded import EmbeddedServer, find_binaries
from leafwork.embedded.account import namespaces_work
from leafwork.embedded.binaries import _major_in
from leafwork.embedded.download import downloaded_binaries
from leafwork.errors import EmbeddedServerError

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to act as several users")

VISIT = """
try:
    with EmbeddedServer(sys.argv[1]) as dsn, psycopg.connect(dsn) as connection:
        answer = connection.execute("SELECT 'working'").fetchone()[0]
    print(answer)
except EmbeddedServerError as error:
    print(error)
"""

# Root's Python and this checkout may be closed to others, so the keeper runs from a copy on the system's.
AS_NOBODY = """
import pwd
from leafwork.embedded import keeper
keeper.__file__ = sys.argv[2]
user = pwd.getpwnam("nobody")
os.setgroups([]), os.setgid(user.pw_gid), os.setuid(user.pw_uid)
if not os.access(os.path.realpath(sys.executable), os.X_OK):
    sys.executable = "/usr/bin/python3"
"""


@pytest.fixture(scope="module")
def public_binaries(lasting_place):
    """Binaries that every user can run, which those downloaded into root's home are not."""
    found = find_binaries()
    if all(parent.stat().st_mode & stat.S_IXOTH for parent in found.parents):
        return found
    with pytest.MonkeyPatch.context() as patch:  # a build knows its own path, so a copy would not do
        patch.setenv("XDG_CACHE_HOME", str(lasting_place / "cache"))
        return downloaded_binaries(_major_in(found))


@pytest.fixture
def without_namespaces(place, program, public_binaries):
    """Visits a folder as root, with a PATH that has no `unshare`."""
    return lambda path: program(VISIT, path, PATH=place, LEAFWORK_POSTGRES_BIN=public_binaries).line()


@pytest.fixture
def as_nobody(place, program, public_binaries, monkeypatch):
    monkeypatch.setenv("LEAFWORK_POSTGRES_BIN", str(public_binaries))
    script = shutil.copy(embedded.keeper.__file__, place)
    return lambda code, path: program(AS_NOBODY + code, path, script)


def test_root_never_loosens_a_folder_that_only_root_can_enter(folder, place, ask):
    place.chmod(0o700)
    if namespaces_work():
        with EmbeddedServer(folder) as dsn:
            assert ask(dsn, "SHOW data_directory") == str(folder / "data")
    else:
        with pytest.raises(EmbeddedServerError, match="cannot enter"):
            EmbeddedServer(folder).start()
    assert stat.S_IMODE(place.stat().st_mode) == 0o700


def test_without_namespaces_root_runs_the_server_as_an_unprivileged_user(place, without_namespaces):
    assert without_namespaces(place / "db") == "working"
    assert (place / "db/data").owner() in {"postgres", "nobody"}
    assert without_namespaces(place / "db") == "working"


def test_without_namespaces_a_closed_folder_is_an_error(place, without_namespaces):
    place.chmod(0o700)
    assert f"cannot enter {place / 'db'}" in without_namespaces(place / "db")
    assert stat.S_IMODE(place.stat().st_mode) == 0o700
    assert not (place / "db/data").exists()


def test_without_namespaces_data_that_belongs_to_root_is_an_error(folder, without_namespaces):
    os.chown(folder / "data", 0, 0)
    assert "chown -R nobody" in without_namespaces(folder)


def test_an_ordinary_user_has_a_server_that_root_can_visit(place, as_nobody, wait_until, ask):
    home = place / "home"
    home.mkdir(mode=0o700)
    os.chown(home, pwd.getpwnam("nobody").pw_uid, -1)
    user = as_nobody("print(EmbeddedServer(sys.argv[1]).start()); input()", home / "db")
    ask(user.line(), "CREATE TABLE kept AS SELECT 7")
    user.end()
    wait_until(lambda: not (home / "db/socket").exists())
    with EmbeddedServer(home / "db") as dsn:
        assert ask(dsn, "TABLE kept") == 7
    assert as_nobody(VISIT, home / "db").line() == "working"


def test_another_users_folder_is_an_error(folder, as_nobody):
    assert "It needs a folder that this user owns" in as_nobody(VISIT, folder).line()
