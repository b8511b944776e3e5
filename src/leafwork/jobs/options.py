"""The options of tasks and jobs, each checked where it is given."""

import difflib
import re
from collections.abc import Callable, Mapping
from datetime import UTC, datetime, timedelta
from typing import Any, Literal, NamedTuple, TypedDict, get_args

import msgspec

from leafwork.errors import ConfigurationError
from leafwork.jobs.limits import MAX_PRIORITY, MAX_SECONDS
from leafwork.jobs.names import checked_name, nearest

Duration = float | timedelta
Backoff = Duration | Callable[[int], Duration]
OnDuplicate = Literal["follow", "replace", "ignore", "skip", "error"]
OnFailure = Literal["collect", "fail", "abort"]


class _SharedOptions(TypedDict, total=False):
    priority: int
    max_attempts: int
    timeout: Duration | None
    keep: Duration


class TaskOptions(_SharedOptions, total=False):
    queue: str
    backoff: Backoff
    concurrency: int
    rate: str
    concurrency_per_key: int
    rate_per_key: str


class JobOptions(_SharedOptions, total=False):
    delay: Duration | None
    run_at: datetime | None
    unique: str | None
    unique_for: Duration | None
    on_duplicate: OnDuplicate
    group: str | None
    tenant: str | None
    limit_key: str | None


class JobSpec(msgspec.Struct, frozen=True, omit_defaults=True, cache_hash=True):
    """A job type with a set of options, in the shape of the SQL type `job_spec`. None means not given."""

    type: str
    priority: int | None = None
    max_attempts: int | None = None
    timeout: float | None = None
    keep: float | None = None
    delay: float | None = None
    run_at: datetime | None = None
    unique: str | None = msgspec.field(default=None, name="unique_key")
    unique_for: float | None = None
    on_duplicate: OnDuplicate | None = None
    group: str | None = msgspec.field(default=None, name="group_key")
    tenant: str | None = None
    limit_key: str | None = None
    on_failure: OnFailure | None = None
    deadline: float | None = None
    deadline_at: datetime | None = None
    trace: str | None = None


class Rate(NamedTuple):
    starts: int
    period: float


_UNITS = {"second": 1, "minute": 60, "hour": 3600, "day": 86400}
_RATE = re.compile(r"\s*([0-9]{1,9})\s*(/|per\b)\s*([0-9]{1,4})?\s*([A-Za-z]+)\s*")


def seconds(value: object, what: str) -> float:
    if isinstance(value, timedelta):
        value = value.total_seconds()
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value <= MAX_SECONDS:
        raise ConfigurationError(
            f"{what} must be seconds or a timedelta, from 0 to 100 years, not {value!r}."
        )
    return float(value)


def whole_number(value: object, what: str, low: int = 1, high: int = 1_000_000_000) -> int:
    if isinstance(value, bool) or not isinstance(value, int) or not low <= value <= high:
        raise ConfigurationError(f"{what} must be an int from {low:,} to {high:,}, not {value!r}.")
    return int(value)  # an enum may print as its name


def one_of(value: Any, what: str, choices: Any) -> Any:
    if value not in get_args(choices):
        raise ConfigurationError(f"{what} cannot be {value!r}. {nearest(value, get_args(choices))}")
    return value


def moment(value: object, what: str) -> datetime:
    if not isinstance(value, datetime) or value.utcoffset() is None:
        raise ConfigurationError(f"{what} must be a datetime with a time zone, not {value!r}.")
    # Beyond these, some zones give a time a year of five digits, or an offset with seconds.
    if not 1970 <= value.year <= 9998:
        raise ConfigurationError(f"{what} must be in the years 1970 to 9998, not {value.year}.")
    return value.astimezone(UTC)


def _timeout(value: object, what: str) -> float:
    # Stored as 0, which unlike "not given" overrides the task's timeout.
    if value is None:
        return 0
    if limit := seconds(value, what):
        return limit
    raise ConfigurationError(f"{what} must be more than 0 seconds, or None for no limit.")


def _rate(value: object, what: str) -> Rate:
    example = "100/minute"
    if found := isinstance(value, str) and _RATE.fullmatch(value):
        starts, separator, times, word = int(found[1]), found[2], int(found[3] or 1), found[4]
        if starts and times and separator == "/" and word.removesuffix("s") in _UNITS:
            return Rate(starts, times * _UNITS[word.removesuffix("s")])
        begun = [unit for unit in _UNITS if unit.startswith(word.lower())]
        unit = (begun or difflib.get_close_matches(word.lower(), _UNITS, cutoff=0))[0]
        example = f"{starts or 1}/{f'{times} {unit}s' if times > 1 else unit}"
    raise ConfigurationError(
        f"{what} cannot be {value!r}. Did you mean {example!r}? The units are {', '.join(_UNITS)}."
    )


def _optional(check: Callable[[Any, str], Any]) -> Callable[[Any, str], Any]:
    return lambda value, what: None if value is None else check(value, what)


_CHECKS: dict[str, Callable[[Any, str], Any]] = {
    "priority": lambda value, what: whole_number(value, what, -MAX_PRIORITY, MAX_PRIORITY),
    "max_attempts": whole_number,
    "timeout": _timeout,
    "keep": seconds,
    "queue": checked_name,
    "backoff": lambda value, what: value if callable(value) else seconds(value, what),
    "delay": _optional(seconds),
    "run_at": _optional(moment),
    "unique": _optional(checked_name),
    "unique_for": _optional(seconds),
    "group": _optional(checked_name),
    "tenant": _optional(checked_name),
    "limit_key": _optional(checked_name),
    "concurrency": whole_number,
    "concurrency_per_key": whole_number,
    "rate": _rate,
    "rate_per_key": _rate,
    "on_duplicate": lambda value, what: one_of(value, what, OnDuplicate),
}


def checked_options(given: Mapping[str, Any], scope: Any) -> dict[str, Any]:
    """Options in their stored form. `scope` is TaskOptions or JobOptions."""
    allowed = scope.__optional_keys__
    for name in given.keys() - allowed:
        if name not in _CHECKS:
            raise ConfigurationError(f"there is no option {name!r}. {nearest(name, allowed)}")
        place = "on the task's decorator" if scope is JobOptions else "for one job, with job.options(...)"
        raise ConfigurationError(f"the option {name!r} is given {place}.")
    return {name: _CHECKS[name](value, name) for name, value in given.items()}


def with_job_options(spec: JobSpec, given: Mapping[str, Any]) -> JobSpec:
    options = checked_options(given, JobOptions)
    if "delay" in options or "run_at" in options:
        options = {"delay": None, "run_at": None, **options}
        if options["delay"] is not None and options["run_at"] is not None:
            raise ConfigurationError("give either delay or run_at, not both.")
    return msgspec.structs.replace(spec, **options)
