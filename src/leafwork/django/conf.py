"""The project's LEAFWORK setting, and the database that it names."""

from typing import Any

from django.conf import settings
from django.db import DEFAULT_DB_ALIAS, connections
from django.utils.connection import ConnectionProxy

from leafwork.errors import ConfigurationError
from leafwork.jobs.names import nearest

_DEFAULTS = {"DATABASE": DEFAULT_DB_ALIAS, "SCHEMA": "leafwork", "IMPORTS": ()}


def setting(name: str) -> Any:
    given = getattr(settings, "LEAFWORK", {})
    for key in given.keys() - _DEFAULTS.keys():
        raise ConfigurationError(f"settings.LEAFWORK has no key {key!r}. {nearest(key, _DEFAULTS)}")
    return given.get(name, _DEFAULTS[name])


def connection() -> Any:
    """Django's connection to the jobs' database, on whichever thread it is used."""
    alias = setting("DATABASE")
    if alias not in connections or connections[alias].vendor != "postgresql":
        raise ConfigurationError(
            f"Leafwork needs PostgreSQL, and settings.DATABASES[{alias!r}] is not that. "
            'Name another alias with LEAFWORK = {"DATABASE": ...}.'
        )
    return ConnectionProxy(connections, alias)


def dsn() -> str:
    """Read anew each time, since the test runner changes the database's name."""
    from psycopg import pq
    from psycopg.conninfo import make_conninfo

    known = {option.keyword.decode() for option in pq.Conninfo.get_defaults()}
    given = {key: value for key, value in connection().get_connection_params().items() if key in known}
    if role := connection().settings_dict["OPTIONS"].get("assume_role"):
        escaped = role.replace("\\", "\\\\").replace(" ", "\\ ")
        given["options"] = f"{given.get('options', '')} -c role={escaped}"
    return make_conninfo("", **given)
