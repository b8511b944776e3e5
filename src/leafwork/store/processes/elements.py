"""What a process instance hands to the job of one of its tasks."""

from collections.abc import Sequence
from typing import NamedTuple

from leafwork.store.workers.claims import NOT_LOADED, ClaimedJob

_INSTANCE_BITS = 40  # the same as in element_key() of process_records.sql


class Element(NamedTuple):
    """The task of a model that a job is for. The job's arguments are the variables that the task sees."""

    instance: int
    token: int
    id: str
    headers: dict[str, str]
    retries: int  # the attempts left, this one included
    caught_errors: list[str]  # the codes that the error events around it catch; an empty one catches all
    withheld: list[str]  # variables that are too large to come with the claim


def element_of(job: ClaimedJob) -> Element | None:
    """None for a job that belongs to no instance."""
    return Element(*job.handoff) if job.handoff else None


def lacks_args(job: ClaimedJob, variables: Sequence[str] | None = None) -> bool:
    """Whether `load_args` must be called to get all of a job's arguments, or the named variables."""
    if job.handoff and (withheld := job.handoff[-1]):  # Element.withheld, without the cost of making one
        return job.args == NOT_LOADED or variables is None or any(name in variables for name in withheld)
    return job.args == NOT_LOADED


def element_key(instance: int, token: int) -> int:
    """One number for an active element. With token 0, it is the instance's own id."""
    return token << _INSTANCE_BITS | instance


def split_key(element_key: int) -> tuple[int, int]:
    """The instance and the token."""
    return element_key % (1 << _INSTANCE_BITS), element_key >> _INSTANCE_BITS
