"""A user's program, which lives through every release. Saved databases depend on it: only ever add to it."""

import asyncio
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import httpx

from leafwork import App, Results, Tree, current
from leafwork.server import Server

DAY = timedelta(days=1)
LARGE = "long " * 600
LIMITS = {"concurrency_per_key": 1, "rate": "100/day"}


@dataclass
class Parcel:
    label: str
    price: Decimal
    sent_at: datetime
    seal: bytes


PARCEL = Parcel("Größe 'L' \\ 🍃\n", Decimal("10.50"), datetime(2020, 2, 29, 12, tzinfo=UTC), b"\x00\xff")


def before_the_upgrade(url):
    """The tasks that run while a database is written. Jobs of any other type are left for later."""
    app = App(url)
    app.heard_dead = []
    app.on_dead(lambda job: app.heard_dead.append(job.id))

    @app.task
    def echo(parcel: Parcel) -> Parcel:
        return parcel

    @app.task
    def double(n: int) -> int:
        return 2 * n

    @app.task(backoff=lambda _: 30 * DAY)
    def flaky() -> int:
        if current().attempt == 1:
            raise ValueError("not yet")
        return current().attempt

    @app.task(max_attempts=2, backoff=0)
    def fragile() -> int:
        raise ValueError(f"crack {current().attempt}")

    @app.task
    def grow() -> Tree[int]:
        return total.job() << [double.job(1), app.job("later", n=40)]

    @app.finalizer
    def total(children: Results[int]) -> int:
        return sum(children.values())

    @app.finalizer
    def describe(children: Results[object]) -> list[str]:
        return [f"{child.name}: {child.value if child.ok else child.state}" for child in children]

    return app


def declare_schedules(app):
    tree = app.job("total") << [app.job("double", n=3), app.job("double", n=4)]
    app.cron("0 3 * * *", app.job("double", n=100), name="nightly")
    app.cron("0 9 * * MON", tree, name="weekly", tz="Europe/Berlin", overlap="allow", catch_up="all")


def after_the_upgrade(url):
    app = before_the_upgrade(url)
    declare_schedules(app)
    app.in_order = []

    def note(n: int) -> int:
        app.in_order.append(n)
        return n

    app.task("slow")(note)
    app.task("limited", **LIMITS)(note)
    for name in "later", "remote", "withheld":
        app.task(name)(lambda n: n)
    app.task("pack")(lambda item="box": {"packed": item.upper()})
    app.task("weigh-later")(lambda item: {"weight": item})
    app.task("unbook")(lambda: {"undone": True})
    app.task("charge-card")(lambda amount: {"charged": amount})
    return app


def over_http(app, method, path, body=None, headers=None):
    async def send():
        server = Server(app, token="secret")
        async with httpx.AsyncClient(transport=httpx.ASGITransport(server), auth=("", "secret")) as client:
            try:
                return await client.request(
                    method, f"http://localhost/api/v1{path}", json=body, headers=headers
                )
            finally:
                await server.aclose()

    response = asyncio.run(send())
    assert response.is_success, response.text
    return response.json()
