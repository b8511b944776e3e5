"""Values whose JSON, as 0.1.0 wrote it, is in `released.json`. Run this with 0.1.0 to write that file."""

import json
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any
from uuid import UUID

import pydantic
from values import classes as c

from leafwork import App

STORED = Path(__file__).with_suffix(".json")
DAY = date(2030, 1, 2)

VALUES = {
    "scalars": (
        tuple[datetime, time, timedelta, Decimal, UUID, bytes, Path, c.Mode],
        (
            datetime(2030, 1, 2, tzinfo=UTC),
            time(1, 2),
            timedelta(days=-1, seconds=1),
            Decimal("1.10"),
            UUID(int=7),
            b"\xfb\xff",
            Path("/a"),
            c.Mode.FAST,
        ),
    ),
    "keys": (
        tuple[dict[int, int], dict[float, int], dict[date, int], dict[c.Mode, int], dict[Decimal, int]],
        ({1: 1}, {1.5: 1}, {DAY: 1}, {c.Mode.FAST: 1}, {Decimal("1.10"): 1}),
    ),
    "untyped": (Any, {"a": [1, 1.5, None]}),
    "number or Decimal": (list[int | Decimal], [1, Decimal(2)]),
    "set": (frozenset[int], frozenset({1})),
    "dataclass": (c.Folder, c.Folder("a", c.Folder("b"))),
    "generic": (c.Box[date], c.Box(DAY)),
    "attrs with a private field": (c.Account, c.Account(1)),
    "tagged structs": (list[c.Get | c.Put], [c.Get("a"), c.Put("b")]),
    "named tuple": (c.Span, c.Span(DAY)),
    "typed dict": (c.Query, {"since": DAY, "limit": 1}),
    "model": (c.Patch, c.Patch(name="a")),
    "alias and computed field": (c.Invoice, c.Invoice(netAmount=Decimal("1.10"))),
    "alias that is not read": (c.Outgoing, c.Outgoing()),
    "discriminated": (c.Ledger, c.Ledger(entries=[c.Refunded()])),
    "pydantic dataclass": (c.Stock, c.Stock(1)),
    "constrained bytes": (Annotated[bytes, pydantic.Field(max_length=9)], b"\xfb\xff"),
    "validated bytes": (Annotated[bytes, pydantic.AfterValidator(bytes)], b"\xfb\xff"),
}


def task_for(app, name):
    def echo(value):
        return value

    echo.__annotations__ = dict.fromkeys(["value", "return"], VALUES[name][0])
    return app.task(name, max_attempts=1)(echo)


if __name__ == "__main__":
    stored = {name: task_for(App(), name).job(value).args for name, (_, value) in VALUES.items()}
    STORED.write_text(json.dumps(stored, indent=1) + "\n")
