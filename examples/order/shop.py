"""An order process with a decision, an approval, a timer and a Python task.

`python shop.py` places three orders on a database in the working folder, and plays each to its end.
"""

from decimal import Decimal
from pathlib import Path

from leafwork import App, BpmnError
from leafwork.testing import drain

HERE = Path(__file__).parent

app = App()


@app.task("charge-card")
def charge(order_id: int, amount: Decimal, card: str) -> dict:
    if card == "expired":
        raise BpmnError("declined", "the card has expired")
    return {"receipt": f"order {order_id}: {amount:.2f}"}


def main() -> None:
    app.deploy(HERE / "order.bpmn", HERE / "discount.dmn", HERE / "approval.form")
    orders = [
        app.start("order", {"order_id": 1, "total": 120, "card": "expired"}),
        app.start("order", {"order_id": 2, "total": 2000, "card": "visa"}),
        app.start("order", {"order_id": 3, "total": 5000, "card": "visa"}),
    ]
    app.work(drain=True)

    [task] = app.user_tasks.list(group="sales", instance=orders[1].id)
    app.user_tasks.complete(task.id, {"approved": True})
    app.work(drain=True)

    drain(app)  # nobody approves the third, and this skips the two days until its timer
    for order in orders:
        print(app.instances.inspect(order.id).path[-1], order.result().get("receipt", ""))


if __name__ == "__main__":
    app.configure("embedded:.leafwork")
    with app:
        main()
