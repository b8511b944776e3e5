"""What a worker reports of a job that it knows by its id. With a lease, only that claim's report counts."""

from collections.abc import Mapping

from leafwork.client.coalescer import Coalescer
from leafwork.client.pulling import Puller, Token
from leafwork.errors import ActionRefused, BpmnError, JobNotFound
from leafwork.jobs.failures import reported_error
from leafwork.jobs.variables import encode_variables, thrown_result
from leafwork.processes import incidents
from leafwork.store.connections.database import Database
from leafwork.store.workers import reports_by_key as store
from leafwork.store.workers.reports_by_key import JobLease

Variables = Mapping[str, object] | None

_OBSTACLES = {
    "dead": "has failed for good. Give it retries and resolve its incident",
    "running": "is held by another worker, under a later lease, or under one that needs its token",
}


class Reports:
    """Each raises JobNotFound if the job is over, and ActionRefused if it is not the caller's to report."""

    def __init__(self, database: Database, puller: Puller) -> None:
        self._database, self._puller = database, puller
        self._convoy = Coalescer(self._send)

    async def complete(self, job: int, lease: int | None, variables: Variables) -> None:
        await self._end(job, lease, encode_variables(variables))

    async def throw(self, job: int, lease: int | None, error: BpmnError) -> None:
        await self._require_element(job, lease, "throw a BPMN error")
        await self._end(job, lease, thrown_result(error))

    async def fail(
        self, job: int, lease: int | None, error: str, retries: int, delay: float, variables: Variables
    ) -> None:
        """`variables` become the task's own, in time for its next attempt."""
        if variables:
            await self._require_element(job, lease, "set variables")
        failure = store.fail(job, lease, reported_error(error), retries, delay, encode_variables(variables))
        if not await self._database.arun(failure):
            raise await self._refusal(job)

    async def update(self, job: int, lease: int | None, retries: int | None, term: float | None) -> None:
        """`term` is the seconds from now that its worker has."""
        standing = await self._standing(job, lease)
        if retries is not None and standing.element_key is None:
            raise _outside_a_model(job, "be given retries")
        if term is not None and (
            standing.lease is None or await self._puller.extend({Token(standing.lease, job): term})
        ):
            raise await self._refusal(job)
        if retries is not None:
            await self._database.afollow(incidents.set_retries(job, retries))

    async def _end(self, job: int, lease: int | None, result: bytes) -> None:
        if not await self._convoy.join((job, lease, result), len(result), keys=[job]):
            raise await self._refusal(job)

    async def _send(self, reports: list[tuple[int, int | None, bytes]]) -> list[bool]:
        """Gives whether each was accepted."""
        refused = await self._database.arun(store.complete(*zip(*reports, strict=True)))
        return [position not in refused for position in range(1, len(reports) + 1)]

    async def _require_element(self, job: int, lease: int | None, action: str) -> None:
        standing = await self._standing(job, lease)
        if standing.element_key is None:
            raise _outside_a_model(job, action)
        held_by_another = standing.lease is None or (standing.needs_token and lease is None)
        if standing.state == "dead" or (standing.state == "running" and held_by_another):
            raise _in_the_way(job, standing)

    async def _standing(self, job: int, lease: int | None) -> JobLease:
        standing = await self._database.arun(store.standing(job))
        if standing is None or standing.state in ("succeeded", "cancelled"):
            raise JobNotFound(f"there is no live job {job}. It may have been completed or cancelled.")
        if lease is not None and lease != standing.lease:
            raise _in_the_way(job, standing)
        return standing

    async def _refusal(self, job: int) -> ActionRefused:
        return _in_the_way(job, await self._standing(job, None))


def _in_the_way(job: int, standing: JobLease) -> ActionRefused:
    obstacle = _OBSTACLES.get(standing.state, f"is {standing.state}, and no worker holds it")
    return ActionRefused(f"job {job} {obstacle}.")


def _outside_a_model(job: int, action: str) -> ActionRefused:
    return ActionRefused(f"job {job} is not the task of a model, so it cannot {action}.")
