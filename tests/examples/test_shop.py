import json

import psycopg

CUSTOMER = """
import json, shop
from fastapi.testclient import TestClient

with TestClient(shop.api) as client:
    order = {"email": "ada@example.com", "product": "teapot", "quantity": 2}
    print(json.dumps([client.post("/orders", json=order).status_code for _ in range(2)]))
"""


def test_only_the_order_that_commits_is_invoiced_and_acknowledged(run_example, new_database):
    env = {"LEAFWORK_DATABASE_URL": (dsn := new_database())}
    assert json.loads(run_example("shop", "-c", CUSTOMER, env=env)[0]) == [201, 409]
    receipts, _ = run_example("shop", "-m", "leafwork", "worker", "shop:jobs", "--drain", env=env)
    assert receipts == "To ada@example.com: 2 x teapot, 4800 cents\n"
    with psycopg.connect(dsn) as conn:
        assert conn.execute("select state from leafwork.jobs").fetchall() == [("succeeded",)] * 2
