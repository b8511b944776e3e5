"""Starts that arrive together share the look-up of their definition, and one insert."""

from leafwork.client.coalescer import Coalescer
from leafwork.client.enqueue import Insert
from leafwork.client.handles import Client
from leafwork.jobs.variables import encode_variables
from leafwork.processes import starting
from leafwork.store.processes.definitions import Definition

Which = tuple[str | int, int | None, str | None]  # an id or a key, a version and a version tag


class SharedStarts:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._convoy = Coalescer(self._insert)

    async def start(self, which: Which, variables: starting.Variables) -> tuple[int, Definition]:
        """Gives the new instance's id, and what it is an instance of."""
        encoded = encode_variables(variables)
        return await self._convoy.join((which, encoded), len(encoded), lane=which)

    async def _insert(self, starts: list[tuple[Which, bytes]]) -> list[tuple[int, Definition]]:
        definition = await self._client.database.afollow(starting.startable(*starts[0][0]))
        jobs = [starting.encoded_job(definition.id, variables, definition.key) for _, variables in starts]
        return [(handle.id, definition) for handle in await Insert(self._client, jobs).arun(None)]
