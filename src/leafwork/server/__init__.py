"""The HTTP API, the metrics and the dashboard, as one ASGI app. Needs the extra `server`."""

from leafwork.server.access import Role
from leafwork.server.application import Server

__all__ = ["Role", "Server"]
