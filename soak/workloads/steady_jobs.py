"""The tasks of the steady stream: good jobs, which last long enough to be running beside a bad one.

They have one attempt, so that a failure shows, and go before the backlog, so that a delay means a stall.
"""

import asyncio
import time

from soak import starts
from soak.app import app

PRIORITY = 10


@app.task(max_attempts=1, priority=PRIORITY)
def steady(seconds: float) -> None:
    starts.record("good")
    time.sleep(seconds)


@app.task(max_attempts=1, priority=PRIORITY)
async def asteady(seconds: float) -> None:
    starts.record("good")
    await asyncio.sleep(seconds)
