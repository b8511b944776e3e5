"""What a job does, the same for each Python contender. bench/node/trial.js has the same for Node."""

import asyncio
import time
from typing import Any

from bench.drivers.trial import trial

ONE_FAILS_IN = 5
CREATE_WRITTEN = "create table written (number integer primary key)"


async def note(number: int) -> None:
    trial.seen.append(number)


def note_sync(number: int) -> None:
    trial.seen.append(number)


async def note_batch(numbers: list[int]) -> None:
    trial.seen.extend(numbers)


async def note_wait(number: int, sent: float) -> None:
    trial.waits.append(time.monotonic() - sent)
    trial.seen.append(number)


async def read(number: int, document: list[dict[str, Any]]) -> None:
    # A job whose document arrived damaged counts as missed.
    trial.seen.append(number if document[-1] == trial.inputs.document[-1] else -1)


async def sleep(number: int) -> None:
    await asyncio.sleep(trial.inputs.sleep)
    trial.seen.append(number)


async def fail(number: int) -> None:
    trial.seen.append(number)
    if number % ONE_FAILS_IN == 0:
        raise ValueError(f"there is no order {number}")


HANDLER = globals()[trial.inputs.handler]
EXTRA_ARGUMENTS = {"document": trial.inputs.document} if trial.inputs.document else {}
FAILURES = len(range(0, trial.count, ONE_FAILS_IN)) if HANDLER is fail else 0
