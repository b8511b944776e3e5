"""Who the server runs as. PostgreSQL refuses to run as root."""

import os
import pwd
import shutil
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Self

from leafwork.embedded.locks import run_program
from leafwork.errors import EmbeddedServerError

# In a user namespace, root appears to PostgreSQL as nobody. The files still belong to root, and the server
# can still enter root's folders.
_NAMESPACE = ("unshare", "--user", "--map-user=nobody")


@cache
def namespaces_work() -> bool:
    if shutil.which(_NAMESPACE[0]) is None:
        return False
    return subprocess.run([*_NAMESPACE, "true"], capture_output=True).returncode == 0


@dataclass(frozen=True)
class Account:
    """The owner of the server's files."""

    uid: int
    gid: int

    @classmethod
    def for_data(cls, data: Path) -> Self:
        """The owner of `data`, or who should own it if it does not exist yet."""
        if os.geteuid() != 0:
            return cls(os.geteuid(), os.getegid())
        if data.exists():
            owner = data.stat()
            if owner.st_uid == 0 and not namespaces_work():
                raise EmbeddedServerError(
                    f"{data} belongs to root, but PostgreSQL refuses to run as root and user namespaces are "
                    f"not allowed here. Give it to an unprivileged user: chown -R nobody '{data}'"
                )
            return cls(owner.st_uid, owner.st_gid)
        if namespaces_work():
            return cls(0, os.getegid())
        for name in ("postgres", "nobody"):
            with suppress(KeyError):
                user = pwd.getpwnam(name)
                return cls(user.pw_uid, user.pw_gid)
        raise EmbeddedServerError(
            "PostgreSQL refuses to run as root, and there is no user 'postgres' or 'nobody' to run it as. "
            "Add one, or run as an ordinary user."
        )

    def run(self, command: Sequence[str | Path], **options: Any) -> subprocess.CompletedProcess[bytes]:
        """Run a command as this account, in a session of its own and without the caller's PG* variables."""
        if self.uid == 0:
            command = [*_NAMESPACE, *command]
        elif self.uid != os.geteuid():
            options |= {"user": self.uid, "group": self.gid, "extra_groups": []}
        env = {name: value for name, value in os.environ.items() if not name.startswith("PG")}
        env |= {"LC_ALL": "C", "TZ": "UTC"}
        return run_program(
            command, env=env, cwd="/", stdin=subprocess.DEVNULL, start_new_session=True, **options
        )

    def require_access(self, path: Path) -> None:
        """Refuse a folder that root can enter but this account cannot."""
        if os.geteuid() == 0 and self.run(["/bin/sh", "-c", 'test -x "$0"', path]).returncode != 0:
            who = "root without its privileges" if self.uid == 0 else f"the unprivileged user {self.uid}"
            raise EmbeddedServerError(
                f"PostgreSQL refuses to run as root, so it runs as {who}, who cannot enter {path}. "
                "Use a place that every user may pass through, such as one under /var/lib, or run as an "
                "ordinary user."
            )

    def make_private_folder(self, path: Path) -> None:
        path.mkdir(mode=0o700)
        if self.uid != os.geteuid():
            os.chown(path, self.uid, self.gid, follow_symlinks=False)
