"""The bounds of a request's parts, as types. The gateway checks each call against them.

A protocol may use them in its own shapes too, so that its schema shows them and its errors give the place.
"""

from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta

from leafwork.errors import InvalidValue
from leafwork.jobs.bounds import MAX_BATCH_SIZE, MAX_COUNT, MAX_NAME_LENGTH, MAX_SECONDS

T = TypeVar("T")

MAX_JOBS = 1000  # in one claim
MAX_WAIT = 120  # seconds

Name = Annotated[str, Meta(min_length=1, max_length=MAX_NAME_LENGTH)]
JobTypes = Annotated[list[Name], Meta(min_length=1, max_length=1000)]
ErrorCode = Annotated[str, Meta(min_length=1)]
Seconds = Annotated[float, Meta(ge=0, le=MAX_SECONDS)]
Lease = Annotated[float, Meta(gt=0, le=MAX_SECONDS)]
Wait = Annotated[float, Meta(ge=0, le=MAX_WAIT)]
Positive = Annotated[int, Meta(ge=1)]
Retries = Annotated[int, Meta(le=MAX_COUNT)]  # those left after a failure; less than 0 counts as 0
NewRetries = Annotated[int, Meta(ge=1, le=MAX_COUNT)]
ProgressCount = Annotated[int, Meta(ge=0, le=2**53)]
JobsPerPage = Annotated[int, Meta(ge=1, le=1000)]
RecordsPerPage = Annotated[int, Meta(ge=0, le=10_000)]
Batch = Annotated[list[T], Meta(max_length=MAX_BATCH_SIZE)]


def checked(value: object, shape: Any, where: str, strict: bool = True) -> Any:
    """A part of a request as the type `shape`. `where` names it in the error."""
    try:
        return msgspec.convert(value, shape, strict=strict)
    except msgspec.ValidationError as error:
        raise InvalidValue(f"in {where}: {error}") from None
