"""The JSON that several endpoints share. Ids and tokens are strings, since they may not fit a double."""

from datetime import datetime
from typing import Annotated, Any

from msgspec import UNSET, Meta, Struct, UnsetType

from leafwork.jobs.limits import MAX_NAME_LENGTH, MAX_PRIORITY, MAX_SECONDS
from leafwork.jobs.options import OnDuplicate, OnFailure
from leafwork.server.messages import MAX_WAIT

Id = Annotated[str, Meta(pattern="^[0-9]{1,18}$")]
Name = Annotated[str, Meta(min_length=1, max_length=MAX_NAME_LENGTH)]
Seconds = Annotated[float, Meta(ge=0, le=MAX_SECONDS)]
Wait = Annotated[float, Meta(ge=0, le=MAX_WAIT)]


class Input(Struct, forbid_unknown_fields=True, kw_only=True):
    pass


class TreeDocument(Input):
    """A job, with its children if it has any. Durations are seconds."""

    # This only describes. `tree_from_document` does the reading, for the command line too.
    type: Name
    args: dict[str, Any] = {}
    children: "list[TreeDocument] | dict[str, TreeDocument] | None" = None
    priority: Annotated[int, Meta(ge=-MAX_PRIORITY, le=MAX_PRIORITY)] = 0
    max_attempts: Annotated[int, Meta(ge=1)] = 10
    timeout: Seconds | None = None
    keep: Seconds = 86400
    delay: Seconds | None = None
    run_at: Annotated[datetime, Meta(tz=True)] | None = None
    unique: Name | None = None
    unique_for: Seconds | None = None
    on_duplicate: OnDuplicate | UnsetType = UNSET
    group: Name | None = None
    tenant: Name | None = None
    limit_key: Name | None = None
    on_failure: OnFailure | None = None
    deadline: Seconds | Annotated[datetime, Meta(tz=True)] | None = None


def text_id(id: int | None) -> str | None:
    return None if id is None else str(id)
