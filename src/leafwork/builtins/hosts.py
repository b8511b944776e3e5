"""The hosts that a worker's HTTP connector may call."""

import re
from collections.abc import Collection

from leafwork.errors import ConfigurationError

_ENTRY = re.compile(r"(\*\.)?([a-z0-9_-]+(?:\.[a-z0-9_-]+)*|\[[0-9a-f:.]+\])(?::([0-9]{1,5}))?")


class AllowedHosts:
    """Each entry is a host, or `*.` and a domain for those below it. With a port, it allows only that one."""

    def __init__(self, entries: Collection[str]) -> None:
        if isinstance(entries, str):
            raise ConfigurationError(f"allow_hosts must be a list of hosts, such as [{entries!r}].")
        self._entries = []
        for entry in entries:
            if not (found := _ENTRY.fullmatch(entry.lower())):
                raise ConfigurationError(
                    f"an allowed host looks like example.com, *.example.com or localhost:8000, not {entry!r}."
                )
            self._entries.append((bool(found[1]), found[2].strip("[]"), found[3] and int(found[3])))

    def allow(self, host: str, port: int) -> bool:
        return any(
            (host.endswith(f".{name}") if below else host == name) and only in (None, port)
            for below, name, only in self._entries
        )
