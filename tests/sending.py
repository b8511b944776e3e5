"""What the tests of the order of messages and events share."""

import time
from pathlib import Path

import pytest
from drawing import Running, element, zeebe

DISCOUNT = Path(__file__).parents[1] / "examples/order/discount.dmn"
DECISION = element(
    "businessRuleTask", "x", zeebe("calledDecision", decisionId="discount", resultVariable="rate")
)
KINDS = pytest.mark.parametrize("kind", ["message", "signal"])


def send(app, kind, name="go", **variables):
    return app.publish(name, "k", variables, ttl=0) if kind == "message" else app.broadcast(name, variables)


def begin(app, **options):
    return app.start("p", {"key": "k", "total": 1, "seen": []}, **options)


def overdue(app, *files):
    """Starts an instance, and lets its timers fall due while nothing serves them."""
    app.deploy(*files)
    run = Running(app, begin(app), types=["leafwork:process"])
    time.sleep(0.03)
    return run
