"""The stored jobs that pass a filter, as `app.jobs(...)` gives them."""

from __future__ import annotations

import builtins
from collections.abc import Collection
from typing import TypedDict, get_args

import msgspec

from leafwork.client.job_types import unknown_type
from leafwork.errors import ConfigurationError
from leafwork.jobs.names import checked_name, nearest
from leafwork.jobs.options import one_of, whole_number
from leafwork.jobs.results import FinalState, LiveState, State
from leafwork.store import control, job_types
from leafwork.store.control import Action, Effect, Filter, JobSummary
from leafwork.store.database import Database
from leafwork.store.operation import Plan

NEWEST = 2**63 - 1
STEP = 1000

# The states that an action applies to unless the filter names some.
_TARGETS: dict[Action, tuple[State, ...]] = {
    "cancel": get_args(LiveState),
    "pause": get_args(LiveState),
    "resume": get_args(LiveState),
    "retry": ("dead",),
    "delete": get_args(FinalState),
}


class JobFilter(TypedDict, total=False):
    type: str | None
    state: State | Collection[State] | None
    tenant: str | None
    error: str | None
    """Text that the error of a dead or cancelled job contains."""
    roots: bool


def _checked(given: JobFilter) -> Filter:
    for name in given.keys() - JobFilter.__optional_keys__:
        raise ConfigurationError(
            f"jobs have no filter {name!r}. {nearest(name, JobFilter.__optional_keys__)}"
        )
    state = given.get("state")
    states = [state] if isinstance(state, str) else state
    type, tenant, error = (
        None if (text := given.get(name)) is None else checked_name(text, f"the filter {name}")
        for name in ("type", "tenant", "error")
    )
    checked = None if states is None else [one_of(each, "state", State) for each in states]
    return Filter(type, checked, tenant, error, given.get("roots", False))


class Selection:
    """An action takes each job with its subtree, as a handle's does, and leaves out those that are refused.
    Without `conn`, it commits in steps of a thousand jobs."""

    def __init__(self, database: Database, filter: JobFilter) -> None:
        self._database = database
        self._filter = _checked(filter)

    def list(self, limit: int = 100, before: int | None = None) -> builtins.list[JobSummary]:
        """The newest jobs, or the newest before an id."""
        return self._database.follow(self._listing(limit, before))

    async def alist(self, limit: int = 100, before: int | None = None) -> builtins.list[JobSummary]:
        return await self._database.afollow(self._listing(limit, before))

    def cancel(self, conn: object = None) -> Effect:
        return self._database.follow(self._acting("cancel"), conn)

    async def acancel(self, conn: object = None) -> Effect:
        return await self._database.afollow(self._acting("cancel"), conn)

    def retry(self, conn: object = None) -> Effect:
        """Retries the dead ones, unless the filter names states."""
        return self._database.follow(self._acting("retry"), conn)

    async def aretry(self, conn: object = None) -> Effect:
        return await self._database.afollow(self._acting("retry"), conn)

    def pause(self, conn: object = None) -> Effect:
        return self._database.follow(self._acting("pause"), conn)

    async def apause(self, conn: object = None) -> Effect:
        return await self._database.afollow(self._acting("pause"), conn)

    def resume(self, conn: object = None) -> Effect:
        return self._database.follow(self._acting("resume"), conn)

    async def aresume(self, conn: object = None) -> Effect:
        return await self._database.afollow(self._acting("resume"), conn)

    def delete(self, conn: object = None) -> Effect:
        """Deletes the finished trees whose roots pass the filter."""
        return self._database.follow(self._acting("delete"), conn)

    async def adelete(self, conn: object = None) -> Effect:
        return await self._database.afollow(self._acting("delete"), conn)

    def _listing(self, limit: int, before: int | None) -> Plan[builtins.list[JobSummary]]:
        whole_number(limit, "limit")
        jobs: builtins.list[JobSummary] = []
        before = NEWEST if before is None else whole_number(before, "before", 0, NEWEST)
        while before and len(jobs) < limit:
            page = yield control.find(self._filter, before, limit - len(jobs))
            jobs += page.jobs
            before = page.next
        return jobs

    def _acting(self, action: Action) -> Plan[Effect]:
        filter = self._filter
        if filter.type and (yield job_types.index_of(filter.type)) is None:
            raise (yield from unknown_type(filter.type))
        states = [*_TARGETS[action]] if filter.states is None else filter.states
        filter = msgspec.structs.replace(filter, states=states, roots=filter.roots or action == "delete")
        effects, before = [], NEWEST
        while before:
            page = yield control.find(filter, before, STEP)
            if page.jobs:
                effects.append((yield control.act(action, [job.id for job in page.jobs])))
            before = page.next
        refusals = [refusal for effect in effects for refusal in effect.refusals]
        return Effect(sum(e.found for e in effects), sum(e.changed for e in effects), refusals)
