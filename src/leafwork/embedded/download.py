"""The cache of PostgreSQL builds from conda-forge."""

import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

from leafwork.embedded.account import namespaces_work
from leafwork.embedded.locks import LockFile
from leafwork.errors import EmbeddedServerError

_INSTALLER = Path(__file__).with_name("installer.py")


def downloaded_binaries(major: int) -> Path:
    """The bin folder of conda-forge's build, which is fetched on first use."""
    if not (find_spec("rattler") and find_spec("platformdirs")):
        raise EmbeddedServerError(
            f"No PostgreSQL {major} server is installed. Run `pip install '.[embedded]'` in Leafwork's clone "
            "to have one downloaded, or install PostgreSQL, or set LEAFWORK_POSTGRES_BIN to its bin folder."
        )
    prefix = _cache() / f"postgresql-{major}"
    try:
        if not prefix.exists():
            _fetch_once(major, prefix)
    except (OSError, subprocess.CalledProcessError) as error:
        cause = getattr(error, "stdout", None) or str(error)
        raise EmbeddedServerError(
            f"PostgreSQL {major} could not be downloaded from conda-forge into {prefix}: {cause.strip()}\n"
            "Try again, or install PostgreSQL, or set LEAFWORK_POSTGRES_BIN to its bin folder."
        ) from error
    return prefix / "bin"


def _cache() -> Path:
    import platformdirs

    # The unprivileged user who then runs root's server cannot enter root's home.
    if os.geteuid() == 0 and "XDG_CACHE_HOME" not in os.environ and not namespaces_work():
        return platformdirs.site_cache_path("leafwork")
    return platformdirs.user_cache_path("leafwork")


def _fetch_once(major: int, prefix: Path) -> None:
    """Install into a temporary folder and then rename it, so that a build is either whole or absent."""
    prefix.parent.mkdir(parents=True, exist_ok=True)
    scratch = prefix.with_suffix(".new")
    with LockFile(prefix.with_suffix(".lock")) as lock:
        lock.take()
        if prefix.exists():
            return
        shutil.rmtree(scratch, ignore_errors=True)
        try:
            # The installer inherits the lock. If this process is killed, the next caller waits for it.
            subprocess.run(
                [sys.executable, "-P", _INSTALLER, str(major), scratch, prefix],
                stdout=subprocess.PIPE,
                text=True,
                check=True,
                pass_fds=[lock.fd],
                umask=0o022,
            )
            (scratch / "build").rename(prefix)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
