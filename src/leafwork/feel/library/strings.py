"""Strings. Positions count characters from 1, or from the end when they are negative."""

import uuid

from leafwork.feel.library.signatures import Topic
from leafwork.feel.limits import CHARACTERS_PER_STEP, spend

topic = Topic()


@topic("substring")
def substring(string: str, start_position: int, length: int | None = None) -> str | None:
    if start_position == 0 or (length or 0) < 0:
        return None
    return string[start_position - (start_position > 0) :][:length]


@topic("string length")
def string_length(string: str) -> int:
    return len(string)


@topic("upper case")
def upper_case(string: str) -> str:
    return string.upper()


@topic("lower case")
def lower_case(string: str) -> str:
    return string.lower()


@topic("substring before")
def substring_before(string: str, match: str) -> str:
    return string[: max(0, string.find(match))]


@topic("substring after")
def substring_after(string: str, match: str) -> str:
    return string.partition(match)[2] if match else string


@topic("contains")
def contains(string: str, match: str) -> bool:
    return match in string


@topic("starts with")
def starts_with(string: str, match: str) -> bool:
    return string.startswith(match)


@topic("ends with")
def ends_with(string: str, match: str) -> bool:
    return string.endswith(match)


@topic("string join")
def string_join(list: list[str | None], delimiter: str | None = None) -> str:
    parts = [item for item in list if item is not None]
    # The steps are charged before the work, because the result can be far larger than the arguments.
    spend((sum(map(len, parts)) + len(parts) * len(delimiter or "")) / CHARACTERS_PER_STEP)
    return (delimiter or "").join(parts)


@topic("string join")
def string_join_within(list: list[str | None], delimiter: str | None, prefix: str, suffix: str) -> str:
    return prefix + string_join(list, delimiter) + suffix


@topic("trim")
def trim(string: str) -> str:
    return string.strip()


@topic("is blank")
def is_blank(string: str) -> bool:
    return not string.strip()


@topic("uuid")
def new_uuid() -> str:
    return str(uuid.uuid4())
