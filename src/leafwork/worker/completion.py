"""Completing jobs: as one statement for many, or in a handler's own transaction."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import psycopg

from leafwork.jobs.forest import ROOT, UNDER_HOST, Forest
from leafwork.store import claims, connections
from leafwork.store.operation import Operation
from leafwork.worker.run import Run
from leafwork.worker.transaction import Transaction


def tokens(runs: Sequence[Run]) -> tuple[list[int], list[int]]:
    return [run.lease for run in runs], [run.job.id for run in runs]


def completion(runs: Sequence[Run]) -> Operation[claims.Completion]:
    forest = Forest()
    for owner, run in enumerate(runs, 1):
        if run.returned:
            forest.add((run.returned,), UNDER_HOST, owner)
        if run.detached:
            forest.add(tuple(run.detached), ROOT, owner)
    return claims.complete(*tokens(runs), [run.result or b"" for run in runs], forest)


def _check(runs: list[Run], answer: claims.Completion) -> None:
    if answer.accepted < len(runs) or answer.refusal:
        for run in runs:
            if answer.refusal:
                run.record(answer.refusal, None, delay=None if len(runs) == 1 else run.backoff())
            run.result = None
        raise psycopg.Rollback


@contextmanager
def _committing(run: Run) -> Iterator[list[Run]]:
    """Gives the runs that are to be completed, and notes what became of them."""
    runs = [each for each in run.members or (run,) if each.result is not None]
    try:
        yield runs
    except psycopg.Error as error:
        for each in runs:
            # An outage is not the job's fault. If the commit went through after all, the fence says so.
            each.fail(None if isinstance(error, psycopg.OperationalError) else error)
    for each in runs:
        each.committed = each.result is not None


def settle(run: Run, transaction: Transaction) -> None:
    if conn := transaction.conn:
        with _committing(run) as runs, transaction.stack:
            if not runs:
                raise psycopg.Rollback
            connections.execute(conn, transaction.pools.schema, claims.begin_completion())
            _check(runs, connections.execute(conn, transaction.pools.schema, completion(runs)))


async def asettle(run: Run, transaction: Transaction) -> None:
    if conn := transaction.aconn:
        with _committing(run) as runs:
            async with transaction.astack:
                if not runs:
                    raise psycopg.Rollback
                await connections.aexecute(conn, transaction.pools.schema, claims.begin_completion())
                _check(runs, await connections.aexecute(conn, transaction.pools.schema, completion(runs)))
