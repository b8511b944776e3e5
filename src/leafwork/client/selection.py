"""The stored jobs that pass a filter, as `app.jobs(...)` gives them."""

from __future__ import annotations

import builtins
import math
import time
from collections.abc import Collection
from typing import TypedDict, get_args

import msgspec

from leafwork.client.job_types import unknown_type
from leafwork.errors import ConfigurationError
from leafwork.jobs.names import checked_name, nearest
from leafwork.jobs.options import one_of, whole_number
from leafwork.jobs.results import FinalState, LiveState, State
from leafwork.store import control, job_types
from leafwork.store.control import Action, Effect, Filter, JobSummary, Page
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
    cause: str | None
    """That error's first line with # for each number, by which the dashboard groups dead jobs."""
    args: str | None
    """Text that the arguments contain, as JSON without spaces."""
    roots: bool


def checked_filter(given: JobFilter) -> Filter:
    for name in given.keys() - JobFilter.__optional_keys__:
        raise ConfigurationError(
            f"jobs have no filter {name!r}. {nearest(name, JobFilter.__optional_keys__)}"
        )
    state = given.get("state")
    states = [state] if isinstance(state, str) else state
    type, tenant, error, cause, args = (
        None if (text := given.get(name)) is None else checked_name(text, f"the filter {name}")
        for name in ("type", "tenant", "error", "cause", "args")
    )
    checked = None if states is None else [one_of(each, "state", State) for each in states]
    return Filter(type, checked, tenant, error, given.get("roots", False), cause, args)


def search(filter: Filter, before: int, limit: int, seconds: float = math.inf) -> Plan[Page]:
    """Goes back from an id until it has `limit` jobs, has reached the oldest, or has used up its time."""
    found, deadline = Page([], before), time.monotonic() + seconds
    while found.next and len(found.jobs) < limit and (found.next == before or time.monotonic() < deadline):
        page = yield control.find(filter, found.next, limit - len(found.jobs))
        found = Page(found.jobs + page.jobs, page.next)
    return found


class Selection:
    """An action takes each job with its subtree, as a handle's does, and leaves out those that are refused.
    Without `conn`, it commits in steps of a thousand jobs."""

    def __init__(self, database: Database, filter: JobFilter) -> None:
        self._database = database
        self._filter = checked_filter(filter)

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
        before = NEWEST if before is None else whole_number(before, "before", 0, NEWEST)
        return (yield from search(self._filter, before, limit)).jobs

    def targets(self, action: Action, limit: int) -> builtins.list[JobSummary]:
        """The newest of the jobs that an action would be applied to."""
        return self._database.follow(search(self._filter_for(action), NEWEST, limit)).jobs

    def _filter_for(self, action: Action) -> Filter:
        filter = self._filter
        states = [*_TARGETS[action]] if filter.states is None else filter.states
        return msgspec.structs.replace(filter, states=states, roots=filter.roots or action == "delete")

    def _acting(self, action: Action) -> Plan[Effect]:
        filter = self._filter_for(action)
        if filter.type and (yield job_types.index_of(filter.type)) is None:
            raise (yield from unknown_type(filter.type))
        effects, before = [], NEWEST
        while before:
            page = yield control.find(filter, before, STEP)
            if page.jobs:
                effects.append((yield control.act(action, [job.id for job in page.jobs])))
            before = page.next
        refusals = [refusal for effect in effects for refusal in effect.refusals]
        return Effect(sum(e.found for e in effects), sum(e.changed for e in effects), refusals)
