"""The facts that `leafwork doctor` judges."""

import msgspec

from leafwork.store.operation import Operation, call


class Facts(msgspec.Struct):
    server: str
    revision: int
    unsafe_settings: list[str]
    unserved: list[tuple[str, int]]  # type, due jobs
    paused_types: list[str]
    snapshots: list[tuple[str, int | None, int]]  # holder, seconds, transactions behind
    bloated: list[tuple[str, int]]  # table, dead rows
    long_running: list[tuple[int, str | None, int, str | None]]  # job, type, seconds, worker
    broken: dict[str, list[int]]  # rule, jobs


def facts() -> Operation[Facts]:
    return call("read_diagnostics", returns=Facts)
