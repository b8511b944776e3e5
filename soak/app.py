"""The app that all workloads share, and the table that their handlers write to."""

from collections.abc import Iterator

from leafwork import App, current
from soak import liveness

# `written` has no unique constraint, so that a double write shows.
TABLES = """
create table written (key text not null, job bigint not null);
create table submitted (number integer primary key, root bigint not null);
"""
_WRITE = "insert into written values (%s, %s)"

app = App()


def write(key: str) -> None:
    current().connection().execute(_WRITE, [key, current().id])


async def awrite(key: str) -> None:
    await (await current().aconnection()).execute(_WRITE, [key, current().id])


@app.on_worker_start
def hold_liveness_lock() -> Iterator[None]:
    with liveness.hold_lock():
        yield
