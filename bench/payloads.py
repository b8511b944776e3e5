"""JSON that varies, and so compresses, about as an application's does."""

import json
import random
import string
from datetime import UTC, datetime
from functools import cache
from typing import Any


@cache
def document(size: int) -> list[dict[str, Any]]:
    """Orders that come to `size` bytes or just over, and are the same every time."""
    dice = random.Random(0)
    words = ["".join(dice.choices(string.ascii_lowercase, k=dice.randint(2, 10))) for _ in range(2000)]
    orders = []
    while size > 0:
        order = {
            "id": dice.randbytes(12).hex(),
            "email": "{}.{}@example.com".format(*dice.choices(words, k=2)),
            "placed_at": datetime.fromtimestamp(dice.uniform(1.7e9, 1.8e9), UTC).isoformat(),
            "paid": dice.random() < 0.8,
            "lines": [
                {
                    "sku": dice.randrange(10**6),
                    "name": dice.choice(words),
                    "price": dice.randrange(10**4) / 100,
                }
                for _ in range(dice.randint(1, 4))
            ],
            "note": " ".join(dice.choices(words, k=dice.randint(5, 40))),
        }
        orders.append(order)
        size -= len(json.dumps(order, separators=(",", ":"))) + 1
    return orders
