"""The statements that report runs: for many at once, or in a handler's own transaction."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import psycopg

from leafwork.errors import ConfigurationError, Snooze
from leafwork.jobs.forest import ROOT, UNDER_HOST, Forest
from leafwork.store.connections import driver
from leafwork.store.operation import Operation, after
from leafwork.store.processes import instances
from leafwork.store.workers import claims
from leafwork.worker.execution.run import Run, Runtime
from leafwork.worker.execution.transaction import Transaction


def tokens(runs: Sequence[Run]) -> tuple[list[int], list[int]]:
    return [run.lease for run in runs], [run.job.id for run in runs]


def completion(runs: Sequence[Run]) -> Operation[claims.Completion]:
    forest = Forest()
    batches: dict[Run, int] = {}  # their owners in the forest
    for owner, run in enumerate(runs, 1):
        if trace := run.trace or run.job.trace:
            forest.traces[owner] = trace
        if run.returned:
            forest.add((run.returned,), UNDER_HOST, owner)
        if run.detached:
            forest.add(tuple(run.detached), ROOT, owner)
        if run.batch and run.batch not in batches:
            batches[run.batch] = owner = len(runs) + len(batches) + 1
            forest.add(tuple(run.batch.detached), ROOT, owner)
            if trace:
                forest.traces[owner] = trace
    batch_owners = [batches[run.batch] if run.batch else None for run in runs] if batches else ()
    report = claims.complete(*tokens(runs), [run.result or b"" for run in runs], forest, batch_owners)

    def note_refusal(text: str) -> claims.Completion:
        if (answer := report.read(text)).refusal:
            runs[0].runtime.unbatch([run for run in runs if run.batch])
        return answer

    return Operation(report.expression, report.parameters, note_refusal)


def _steps(runs: Sequence[Run]) -> Operation[Any]:
    return instances.complete_steps(*tokens(runs), [run.result or b"" for run in runs])


def failure(runs: Sequence[Run]) -> Operation[None]:
    """Reading its answer logs the failures."""
    report = claims.fail(*tokens(runs), [run.failure for run in runs if run.failure], logs_deaths=True)

    def log_each(answer: str) -> None:
        dead = report.read(answer)
        for run in runs:
            with suppress(Exception):  # a log filter that raises must not stop the worker
                run.log_failure(died=run.id in dead)

    return Operation(report.expression, report.parameters, log_each)


def _release(runs: Sequence[Run]) -> Operation[Any]:
    return claims.release(*tokens(runs), [run.id for run in runs if run.start_by])


Statement = Callable[[Sequence[Run]], Operation[Any]]


def reports(runs: list[Run]) -> Iterator[tuple[Statement, list[Run]]]:
    """Each sort of report, with the runs that it is for. Send one before asking for the next, since a
    refused completion becomes a failure."""
    ended = [run for run in runs if run.result is not None and not run.committed]
    steps = [run for run in ended if run.task.takes_steps]
    if len(steps) < len(ended):
        yield completion, [run for run in ended if not run.task.takes_steps] if steps else ended
    if steps:
        yield _steps, steps
    unended = [run for run in runs if run.result is None]
    if failed := [run for run in unended if run.failure]:
        yield failure, failed
    if unrun := [run for run in unended if not run.failure]:
        yield _release, unrun


def progress(runtime: Runtime) -> Operation[None] | None:
    """Takes the progress that is not yet written."""
    latest = {run.id: (run, runtime.progress.pop(run)) for run in list(runtime.progress)}
    if not latest:
        return None
    runs, marks = zip(*latest.values(), strict=True)
    return claims.progress(*tokens(runs), marks)


def _last_statement(runs: list[Run]) -> Operation[claims.Completion]:
    return after(claims.begin_completion(), completion(runs))


def _check(runs: list[Run], answer: claims.Completion) -> None:
    if answer.accepted < len(runs) or answer.refusal:
        for run in runs:
            if answer.refusal and len(runs) == 1:
                run.record(answer.refusal, None, delay=None)
            elif answer.refusal:
                run.runtime.unbatch([run])
            run.result = None
        raise psycopg.Rollback


def _is_not_its_fault(error: Exception) -> bool:
    """A lost connection, a shutdown, a failover, a deadlock, or a tree that somebody else has locked."""
    if not isinstance(error, psycopg.Error):
        return False
    if error.sqlstate is None:
        return isinstance(error, psycopg.OperationalError)
    return error.sqlstate.startswith(("08", "57P", "25P03", "25006", "40P01", "55P03"))


@contextmanager
def _committing(run: Run, conn: psycopg.BaseConnection[Any]) -> Iterator[list[Run]]:
    """Gives the runs that are to be completed, and notes what became of them."""
    if conn.closed and not conn.broken:
        mistake = ConfigurationError(
            "the handler closed its job's connection, which rolled its writes back. "
            "Leave it open: the worker commits it with the job's completion."
        )
        for each in run.members or (run,):
            if each.result is not None:
                each.fail(mistake)
    if any(member.halted and member.result is None for member in run.called):
        # The writes for a job that was taken away cannot be told from the others', so those run again.
        for member in run.members:
            member.result = None
    runs = [each for each in run.members or (run,) if each.result is not None]
    try:
        yield runs
    except psycopg.Rollback:
        pass  # it gets this far only on a broken connection, which has rolled back by itself
    except Exception as error:
        for each in runs:
            # If the commit went through after all, the fence refuses this report.
            each.fail(Snooze(0.25) if _is_not_its_fault(error) else error)
    for each in runs:
        each.committed = each.result is not None


def settle(run: Run, transaction: Transaction) -> None:
    if conn := transaction.conn:
        with _committing(run, conn) as runs, transaction.stack:
            if not runs:
                raise psycopg.Rollback
            _check(runs, driver.execute(conn, transaction.pools.schema, _last_statement(runs)))


async def asettle(run: Run, transaction: Transaction) -> None:
    if conn := transaction.aconn:
        with _committing(run, conn) as runs:
            async with transaction.astack:
                if not runs:
                    raise psycopg.Rollback
                _check(runs, await driver.aexecute(conn, transaction.pools.schema, _last_statement(runs)))
