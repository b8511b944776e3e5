"""Making the data folder."""

import os
import shutil
from pathlib import Path

from leafwork.embedded.account import Account
from leafwork.embedded.folder import Folder
from leafwork.embedded.locks import LockFile
from leafwork.errors import EmbeddedServerError

SUPERUSER = "postgres"

# These go into postgresql.conf, where ALTER SYSTEM overrides them.
_SETTINGS = {
    "shared_buffers": "256MB",
    "max_connections": "200",
    "max_wal_size": "2GB",
    # A queue's tables are mostly dead rows within seconds.
    "autovacuum_naptime": "5s",
    "autovacuum_vacuum_cost_limit": "2000",
    "random_page_cost": "1.1",
    "jit": "off",
    "log_checkpoints": "off",
}


def make_data(folder: Folder, binaries: Path, account: Account, server_lock: LockFile) -> None:
    """Run initdb in a temporary folder and then rename it, so that the data is either whole or absent."""
    if folder.unfinished_data.exists():
        shutil.rmtree(folder.unfinished_data)
    account.make_private_folder(folder.unfinished_data)
    # Trust is safe because only the owner can enter the socket's folder.
    options = [f"--username={SUPERUSER}", "--auth-local=trust", "--auth-host=reject"]
    options += ["--encoding=UTF8", "--locale=C", "--no-instructions"]
    # initdb inherits the lock. If this process is killed, the next caller waits for initdb to end.
    result = account.run(
        [binaries / "initdb", *options, folder.unfinished_data],
        capture_output=True,
        pass_fds=[server_lock.fd],
    )
    if result.returncode != 0:
        raise EmbeddedServerError(
            f"{binaries / 'initdb'} could not make a database in {folder.path}. Mend what it reports and "
            f"try again:\n{result.stderr.decode(errors='replace').strip()}"
        )
    with (folder.unfinished_data / "postgresql.conf").open("a") as conf:
        conf.writelines(f"{name} = {value}\n" for name, value in _SETTINGS.items())
    _sync(folder.unfinished_data / "postgresql.conf")
    folder.unfinished_data.rename(folder.data)
    _sync(folder.path)


def _sync(path: Path) -> None:
    fd = os.open(path, os.O_RDONLY)
    try:
        os.fsync(fd)
    finally:
        os.close(fd)
