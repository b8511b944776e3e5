"""Starts that arrive together share the look-up of their definition, and one insert."""

from collections.abc import Mapping
from dataclasses import dataclass

from leafwork.client.convoy import Convoy
from leafwork.client.enqueue import Insert
from leafwork.client.handles import Client
from leafwork.client.pulling import MAX_SHARED_BYTES
from leafwork.errors import LeafworkError
from leafwork.jobs.variables import encode_variables
from leafwork.processes import starting
from leafwork.store.definitions import Definition

Which = tuple[str | int, int | None, str | None]  # an id or a key, a version and a version tag


@dataclass(eq=False)
class _Start:
    variables: bytes
    outcome: tuple[int, Definition] | LeafworkError | None = None


class SharedStarts:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._convoy = Convoy(self._send)

    async def start(self, which: Which, variables: starting.Variables) -> tuple[int, Definition]:
        """Gives the new instance's id, and what it is an instance of."""
        start = _Start(encode_variables(variables))
        await (self._convoy.join if len(start.variables) < MAX_SHARED_BYTES else self._send)({start: which})
        if isinstance(start.outcome, LeafworkError):
            raise start.outcome
        assert start.outcome
        return start.outcome

    async def _send(self, starts: Mapping[_Start, Which]) -> set[_Start]:
        alike: dict[Which, list[_Start]] = {}
        for start, which in starts.items():
            alike.setdefault(which, []).append(start)
        for which, group in alike.items():
            try:
                await self._insert(which, group)
            except LeafworkError as error:
                # Not raised, since the convoy would then repeat an insert that may have been committed.
                for start in group:
                    start.outcome = error
        return set()

    async def _insert(self, which: Which, starts: list[_Start]) -> None:
        definition = await self._client.database.afollow(starting.startable(*which))
        jobs = [starting.encoded_job(definition.id, start.variables, definition.key) for start in starts]
        for start, handle in zip(starts, await Insert(self._client, jobs).arun(None), strict=True):
            start.outcome = handle.id, definition
