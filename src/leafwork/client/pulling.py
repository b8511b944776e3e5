"""Jobs for workers that pull, and what those report. Every HTTP interface is a translation onto this."""

import asyncio
import time
from collections.abc import Collection, Mapping
from itertools import islice
from typing import Any, NamedTuple

import msgspec

from leafwork.client.coalescer import Coalescer
from leafwork.client.long_poll import LongPoll
from leafwork.errors import ActionRefused, ChildFailed
from leafwork.jobs import names
from leafwork.jobs.forest import UNDER_HOST, Forest
from leafwork.jobs.results import Outcome, Results
from leafwork.jobs.trees import Tree
from leafwork.store.connections.database import Database
from leafwork.store.operation import Plan
from leafwork.store.processes.elements import lacks_args
from leafwork.store.workers import claims
from leafwork.store.workers import pulling as store
from leafwork.store.workers.claims import ClaimedJob, Failure
from leafwork.store.workers.pulling import PullRequest

MAX_JOBS = 1000  # in one claim
MAX_LOADED_BYTES = 64 * 2**20  # past this, an answer takes no further job with large arguments or children

Names = list[str] | None


class Token(msgspec.Struct, frozen=True, gc=False):
    """A job with the claim that it is held under."""

    lease: int
    job: int


class Pulled(msgspec.Struct, frozen=True, gc=False):
    lease: int
    type: str
    job: ClaimedJob  # with all of its arguments and children

    @property
    def token(self) -> Token:
        return Token(self.lease, self.job.id)


class FailureReport(NamedTuple):
    """An attempt without a result. Without an error it spends nothing."""

    error: str | None
    traceback: str | None = None
    delay: float | None = None  # by default the backoff of the type's task
    permanent: bool = False


class Puller:
    """A report takes each token once, and gives the tokens that it refused: those whose job was reported
    already, was cancelled or has expired."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._long_poll = LongPoll(database, self._claim)
        self._claims = Coalescer(self._claim_together, MAX_JOBS)
        self._completions = Coalescer(self._complete_together)
        self._turns: dict[str, str] = {}  # for each type, the tenant that was served last

    async def pull(
        self,
        order: PullRequest,
        wait: float,
        hung_up: asyncio.Future[Any],
        variables: Names = None,
        sees_children: bool = False,
    ) -> list[Pulled]:
        """Waits up to `wait` seconds for a job. Once `hung_up` is done it gives none, and keeps none.
        Where `variables` are named, a model's task may come without its others.
        Unless the worker `sees_children`, a failed child makes its parent dead by default."""
        for name in set(order.types).intersection(names.RESERVED_TYPES).difference(names.PULLABLE_TYPES):
            raise ActionRefused(f"the job type {name!r} is built in, and no worker may pull it.")
        order = order._replace(types=sorted(set(order.types)))
        # If the request is cancelled this goes on, to give back what it has claimed.
        return await asyncio.shield(self._pull_runnable(order, wait, hung_up, variables, sees_children))

    async def _pull_runnable(
        self,
        order: PullRequest,
        wait: float,
        hung_up: asyncio.Future[Any],
        variables: Names,
        sees_children: bool,
    ) -> list[Pulled]:
        deadline = time.monotonic() + wait
        while True:
            jobs = await self._pull(order, max(deadline - time.monotonic(), 0), hung_up, variables)
            if sees_children or not (failed := _failed_parents(jobs)):
                return jobs
            await self.fail(failed)
            if runnable := [pulled for pulled in jobs if pulled.token not in failed]:
                return runnable

    async def _pull(
        self, order: PullRequest, wait: float, hung_up: asyncio.Future[Any], variables: Names
    ) -> list[Pulled]:
        jobs = await self._claims.join(order, order.most, lane=order.terms)
        jobs = jobs or await self._long_poll.wait(order, wait, hung_up)
        if any(_is_partial(job, variables) for job in jobs):
            jobs = await self._database.afollow(_load(jobs, variables))
        if jobs and hung_up.done():
            await self._database.arun(claims.release(*_columns([job.token for job in jobs])))
            return []
        return jobs

    async def _claim_together(self, orders: list[PullRequest]) -> list[list[Pulled]]:
        jobs = iter(await self._claim(orders[0]._replace(most=sum(order.most for order in orders))))
        return [list(islice(jobs, order.most)) for order in orders]

    async def _claim(self, order: PullRequest) -> list[Pulled]:
        claim = await self._database.arun(store.pull(order, [self._turns.get(t) for t in order.types]))
        for share in claim.shares:
            self._turns[order.types[share.position]] = (claim.marks.turns or [])[share.position] or ""
        return [Pulled(s.lease, order.types[s.position], job) for s in claim.shares for job in s.jobs]

    async def complete(self, results: Mapping[Token, bytes | Tree[Any]]) -> set[Token]:
        """A result is JSON, or a tree whose result is to become the job's."""
        plain = {token: result for token, result in results.items() if isinstance(result, bytes)}
        if len(plain) == len(results):
            return await self._completions.join(plain, sum(map(len, plain.values())), keys=plain)
        return await self._complete(results)

    async def _complete_together(self, batches: list[dict[Token, bytes]]) -> list[set[Token]]:
        refused = await self._complete({token: json for batch in batches for token, json in batch.items()})
        return [refused.intersection(batch) for batch in batches]

    async def _complete(self, results: Mapping[Token, bytes | Tree[Any]]) -> set[Token]:
        forest = Forest()
        for owner, result in enumerate(results.values(), 1):
            if not isinstance(result, bytes):
                forest.add((result,), UNDER_HOST, owner)
        texts = [result if isinstance(result, bytes) else b"null" for result in results.values()]
        completion = await self._database.arun(claims.complete(*_columns(results), texts, forest))
        self._long_poll.slot_freed()
        return _at(completion.unaccepted, results)

    async def fail(self, reports: Mapping[Token, FailureReport]) -> set[Token]:
        failures = [Failure(s.error, s.traceback, None if s.permanent else s.delay) for s in reports.values()]
        backs_off = [s.delay is None and not s.permanent for s in reports.values()]
        refused = await self._database.arun(store.fail(*_columns(reports), failures, backs_off))
        self._long_poll.slot_freed()
        return _at(refused, reports)

    async def extend(self, terms: Mapping[Token, float | None]) -> set[Token]:
        """Gives each job so many seconds from now, by default as many as it was pulled with."""
        return _at(await self._database.arun(store.extend(*_columns(terms), list(terms.values()))), terms)

    async def note_progress(self, marks: Mapping[Token, tuple[int, int | None]]) -> None:
        if marks:
            await self._database.arun(claims.progress(*_columns(marks), list(marks.values())))

    async def close(self) -> None:
        await self._long_poll.close()


def _columns(tokens: Collection[Token]) -> tuple[list[int], list[int]]:
    return [token.lease for token in tokens], [token.job for token in tokens]


def _at(positions: list[int], tokens: Collection[Token]) -> set[Token]:
    listed = list(tokens) if positions else []
    return {listed[position - 1] for position in positions}


def _failed_parents(jobs: list[Pulled]) -> dict[Token, FailureReport]:
    """Those that a failed child makes dead, as it does a plain task in Python."""
    failed = {}
    for pulled in jobs:
        if (family := pulled.job.family) and pulled.job.on_failure is None:
            try:
                Results(Outcome(c.id, c.state, None, c.name, c.error) for c in family.children).values()
            except ChildFailed as error:
                failed[pulled.token] = FailureReport(f"ChildFailed: {error}", permanent=True)
    return failed


def _is_partial(pulled: Pulled, variables: Names) -> bool:
    return lacks_args(pulled.job, variables) or bool(pulled.job.family and pulled.job.family.more)


def _load(jobs: list[Pulled], variables: Names) -> Plan[list[Pulled]]:
    """Fetches what a claim leaves out, and gives back the jobs that would make the answer too large."""
    loaded, surplus, size = [], [], 0
    for pulled in jobs:
        job = pulled.job
        if size > MAX_LOADED_BYTES and _is_partial(pulled, variables):
            surplus.append(pulled.token)
            continue
        if lacks_args(job, variables):
            job.args = yield claims.load_args(job.id, variables)
            size += len(job.args)
        size += yield from claims.load_family(job)
        loaded.append(pulled)
    if surplus:
        yield claims.release(*_columns(surplus))
    return loaded
