"""The timeouts and defaults that a careful DBA sets on a role. Each new connection of the app gets them."""

from random import Random

from soak.postgres import Connection
from soak.server import ROLE

ISOLATION_LEVELS = ("serializable", "read committed", "repeatable read", "read committed")
# The least and the most, in milliseconds.
TIMEOUTS = {
    "statement_timeout": (250, 2000),
    "lock_timeout": (20, 500),
    "idle_in_transaction_session_timeout": (1000, 3000),
    "idle_session_timeout": (2000, 10_000),
    "transaction_timeout": (2000, 5000),
}


def missing_timeouts(conn: Connection) -> list[str]:
    """Those that this version of PostgreSQL does not have."""
    known = {name for (name,) in conn.execute("select name from pg_settings")}
    return [name for name in TIMEOUTS if name not in known]


def change_settings(number: int, random: Random, conn: Connection) -> None:
    """`number` counts the changes before this one."""
    settings: dict[str, object] = {name: random.randint(*limits) for name, limits in TIMEOUTS.items()}
    settings["default_transaction_isolation"] = ISOLATION_LEVELS[number % len(ISOLATION_LEVELS)]
    missing = missing_timeouts(conn)
    for name, value in settings.items():
        if name not in missing:
            conn.execute(f"alter role {ROLE} set {name} = '{value}'")
