"""The workload of BPMN instances. Each runs instances.bpmn, whose every branch adds to one total."""

from pathlib import Path
from random import Random

from leafwork import BpmnError, current
from soak.app import app, awrite, write
from soak.case import Case, Expectation

MODEL = Path(__file__).with_suffix(".bpmn")
# The instance, the call with its task, the sender, the timer that fires and the one that does not.
FIXED_JOBS = 6


def generate(name: str, random: Random) -> Case:
    items = [random.randrange(100) for _ in range(random.choice([0, 1, 3, 10, 30]))]
    declined = random.random() < 0.3
    variables = {"name": name, "items": items, "declined": declined}
    results = {"doubled": [2 * item for item in items], "heard": name, "paid": not declined}
    writes = [f"{name}.{position}" for position in range(1, len(items) + 1)] + [
        f"{name}.sent",
        f"{name}.paid",
    ]
    expectation = Expectation(variables | results, FIXED_JOBS + len(items), writes=writes, cancellable=False)
    return app.process("soak", variables), expectation


@app.task("double-item", backoff=0.05)
async def double_item(name: str, item: int, position: int) -> dict[str, int]:
    await awrite(f"{name}.{position}")
    if item % 10 == 0 and current().attempt == 1:
        raise RuntimeError("this attempt is meant to fail")
    return {"twice": 2 * item}


@app.task("send-note", backoff=0.05)
def send_note(name: str) -> None:
    """Races with the timer before the catch event, so the message may arrive before the event waits."""
    write(f"{name}.sent")
    app.publish("note", name, {"heard": name}, ttl=3600, conn=current().connection())


@app.task("pay", backoff=0.05)
def pay(name: str, declined: bool) -> dict[str, bool]:
    write(f"{name}.paid")
    if declined:
        raise BpmnError("declined", variables={"paid": False})
    return {"paid": True}
