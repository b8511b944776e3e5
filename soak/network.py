"""Network namespaces: one for PostgreSQL, and one for each remote worker, joined to it by a veth pair.

All addresses and routes are inside namespaces that the run has made, so none can collide with the machine's,
and a remote worker can reach nothing but the run's PostgreSQL.
"""

import ctypes
import os
import shutil
import subprocess
import uuid
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

SUBNET = "198.51.100"  # reserved for documentation
REMOTES = 2

IP = shutil.which("ip", path=f"{os.environ.get('PATH', '')}:/usr/sbin:/sbin") or ""


class NoNamespaces(Exception):
    """This machine or user cannot make network namespaces. The message says why."""


def _ip(*arguments: str) -> None:
    subprocess.run([IP, *arguments], check=True, capture_output=True, text=True)


@dataclass(frozen=True)
class Link:
    """Joins a remote worker's namespace to PostgreSQL's."""

    namespace: str
    server_namespace: str
    device: str
    server_address: str

    @property
    def command_prefix(self) -> list[str]:
        return [IP, "netns", "exec", self.namespace]

    def cut(self) -> None:
        """Packets are lost from now on, and neither side's connections are closed."""
        _ip("-n", self.server_namespace, "link", "set", "dev", self.device, "down")

    def restore(self) -> None:
        _ip("-n", self.server_namespace, "link", "set", "dev", self.device, "up")


class Network:
    def __init__(self) -> None:
        if not IP:
            raise NoNamespaces("the program `ip`, of iproute2, is not installed")
        if os.geteuid() != 0:
            raise NoNamespaces("only root can make network namespaces")
        self.prefix = f"leafwork-soak-{uuid.uuid4().hex[:12]}"
        with ExitStack() as stack:
            try:
                self._server = self._add_namespace("postgres", stack)
                self.links = [self._add_link(number, stack) for number in range(REMOTES)]
            except subprocess.CalledProcessError as error:
                raise NoNamespaces(f"`{' '.join(error.cmd)}` failed: {error.stderr.strip()}") from error
            self.close = stack.pop_all().close

    def enter_server_namespace(self) -> None:
        """Moves the calling thread there, and so the processes that it starts."""
        libc = ctypes.CDLL(None, use_errno=True)
        with Path("/var/run/netns", self._server).open() as namespace:
            if libc.setns(namespace.fileno(), 0) != 0:
                raise OSError(ctypes.get_errno(), f"cannot enter the namespace {self._server}")

    def _add_namespace(self, name: str, stack: ExitStack) -> str:
        namespace = f"{self.prefix}-{name}"
        _ip("netns", "add", namespace)
        stack.callback(_ip, "netns", "delete", namespace)  # which takes its devices along
        _ip("-n", namespace, "link", "set", "dev", "lo", "up")
        return namespace

    def _add_link(self, number: int, stack: ExitStack) -> Link:
        remote, device = self._add_namespace(f"worker-{number}", stack), f"veth{number}"
        peer = ["peer", "name", device, "netns", remote]
        _ip("-n", self._server, "link", "add", "name", device, "type", "veth", *peer)
        addresses = {self._server: f"{SUBNET}.{4 * number + 1}", remote: f"{SUBNET}.{4 * number + 2}"}
        for namespace, address in addresses.items():
            _ip("-n", namespace, "address", "add", f"{address}/30", "dev", device)
            _ip("-n", namespace, "link", "set", "dev", device, "up")
        return Link(remote, self._server, device, addresses[self._server])
