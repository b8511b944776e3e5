"""A real, private PostgreSQL server in a folder, shared by every process that names the folder."""

from leafwork.embedded.binaries import find_binaries
from leafwork.embedded.server import EmbeddedServer

__all__ = ["EmbeddedServer", "find_binaries"]
