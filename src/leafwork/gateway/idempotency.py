"""A request that is repeated with the same key gets the first response again, and has no second effect."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TypeVar

import msgspec

from leafwork.errors import ActionRefused, DatabaseUnavailable
from leafwork.store.actions import idempotency as store
from leafwork.store.connections.database import Database

T = TypeVar("T", bound=msgspec.Struct)

FIRST_RESPONSE_TIMEOUT = 60
POLL_INTERVAL = 0.2


class KeyReused(ActionRefused):
    """The key came before with a different request."""


class Idempotency:
    """The keys are in the database, since a repeat may reach another server process."""

    def __init__(self, database: Database) -> None:
        self._database = database

    async def run_once(self, key: str, digest: str, run: Callable[[], Awaitable[T]], returns: type[T]) -> T:
        """`digest` identifies the request. A repeat that comes while the first still runs waits for it."""
        deadline = time.monotonic() + FIRST_RESPONSE_TIMEOUT
        while earlier := await self._database.arun(store.begin(key, digest)):
            if earlier.fingerprint != digest:
                raise KeyReused("this Idempotency-Key was used for another request. Use a new key.")
            if earlier.response is not None:
                return msgspec.convert(earlier.response, returns)
            if time.monotonic() > deadline:
                raise ActionRefused(
                    "this request was sent before, and is still under way or was interrupted. "
                    "Check whether it took effect before you send it with a new Idempotency-Key."
                )
            await asyncio.sleep(POLL_INTERVAL)
        response = await run()
        # The request has taken effect, and an error here would tell the client that it has not.
        with suppress(DatabaseUnavailable):
            await self._database.arun(store.finish(key, response))
        return response
