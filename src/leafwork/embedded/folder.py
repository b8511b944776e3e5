"""What an embedded server's folder holds."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from leafwork.errors import EmbeddedServerError

PORT = 5432  # Only names the socket file.
SOCKET_NAME = f".s.PGSQL.{PORT}"
_LONGEST_SOCKET_PATH = 103  # Bytes, on macOS; Linux allows four more.
_LEFT_BY_THE_SYSTEM = {"lost+found", ".DS_Store"}


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.data = path / "data"
        self.unfinished_data = path / "data.new"
        self.log = path / "postgres.log"
        # Held while a process starts or stops using the server. The file also marks the folder as Leafwork's.
        self.join_lock = path / "leafwork.lock"
        # Held in shared mode by every process that uses the server.
        self.users_lock = path / "users.lock"
        # Held by every process of the server, and contains the pid of the first.
        self.server_lock = path / "server.lock"
        # Held by the keeper (see keeper.py), so that there is only one.
        self.keeper_lock = path / "keeper.lock"

    @property
    def sockets(self) -> Path:
        """The socket's folder: in this one, or in /tmp if the path is too long or odd for libpq."""
        inside = self.path / "socket"
        fits = len(os.fsencode(inside / SOCKET_NAME)) <= _LONGEST_SOCKET_PATH
        if fits and "," not in str(inside) and str(inside).isprintable():
            return inside
        # Not TMPDIR, which can be long itself and differs between processes that must agree.
        return Path("/tmp", f"leafwork-{hashlib.sha256(bytes(self.path)).hexdigest()[:24]}")

    @property
    def major(self) -> int | None:
        """The version of PostgreSQL that made the data, if there is any."""
        if not self.data.exists():
            return None
        try:
            return int((self.data / "PG_VERSION").read_text())
        except (FileNotFoundError, ValueError) as error:
            raise EmbeddedServerError(
                f"{self.data} is damaged: its PG_VERSION file is missing or unreadable. "
                f"Restore it from a backup, or delete {self.path} to start empty."
            ) from error

    def claim(self) -> None:
        """Make the folder, or accept one that is empty or ours already."""
        if "\n" in str(self.path):
            raise EmbeddedServerError(
                f"PostgreSQL cannot use {str(self.path)!r}, which has a line break. Choose another path."
            )
        with suppress(FileExistsError):
            self.path.mkdir(mode=0o700, parents=True)
            # Root's server may run as another user, who has to pass through. All inside is private.
            if os.geteuid() == 0:
                self.path.chmod(0o711)
        contents = {entry.name for entry in self.path.iterdir()} - _LEFT_BY_THE_SYSTEM
        if self.join_lock.exists():
            return
        if contents:
            raise EmbeddedServerError(
                f"{self.path} holds other files (such as {min(contents)!r}), so it cannot become an embedded "
                f"server's folder. Name a new or empty one, such as {self.path / '.leafwork'}."
            )
        self.join_lock.touch(mode=0o600)
        (self.path / ".gitignore").write_text("*\n")

    def open_log(self) -> BinaryIO:
        flags = os.O_RDWR | os.O_APPEND | os.O_CREAT | os.O_NOFOLLOW
        return os.fdopen(os.open(self.log, flags, 0o600), "a+b")
