"""What every sort of record is asked for: one by its id, and a list by the filters that are set."""

from typing import TypeVar

from leafwork.errors import NotFound
from leafwork.jobs.names import checked_name
from leafwork.store.operation import Plan
from leafwork.store.processes.process_records import Search

T = TypeVar("T")


def given(**filters: object) -> dict[str, object]:
    return {
        name: checked_name(value, name) if isinstance(value, str) else value
        for name, value in filters.items()
        if value is not None
    }


def one(record: type[T], id: int, what: str) -> Plan[T]:
    found: list[T] = yield Search(record, {"id": id}).page()
    if not found:
        raise NotFound(f"there is no {what} {id}.")
    return found[0]
