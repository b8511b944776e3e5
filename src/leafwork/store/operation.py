"""An operation is one statement, described once and run by any driver, sync or async.

Parameters go in as text and the answer is one JSON text, so that no driver needs a type adapter.
"""

import re
from collections.abc import Awaitable, Callable, Generator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, Generic, TypeVar, cast

import msgspec

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)


@dataclass(slots=True)
class Operation(Generic[T_co]):
    expression: str  # SQL with $1, $2, ... for the parameters and {{schema}} for the schema's name
    parameters: Sequence[str | None]
    read: Callable[[str], T_co]  # decodes the answer

    def answer(self, text: str | None) -> T_co:
        return self.read(text or "null")


# A generator that yields operations and is sent the answer to each. `follow` and `afollow` run one, so logic
# that spans several statements is written once for sync and async callers.
Plan = Generator[Operation[Any], Any, T]


@cache
def _reader(returns: Any) -> Callable[[str], Any]:
    return msgspec.json.Decoder(returns).decode


def select(expression: str, *parameters: str | None, returns: Any = None) -> Operation[Any]:
    return Operation(expression, parameters, _reader(returns))


@cache
def _call_of(function: str, types: tuple[str, ...]) -> str:
    arguments = ", ".join(f"${n}::text::{type}" for n, type in enumerate(types, 1))
    return f"{{{{schema}}}}.{function}({arguments})"


def call(function: str, *arguments: tuple[str, object], returns: Any = None) -> Operation[Any]:
    """Calls a function of the schema with (SQL type, value) pairs. `returns` is the answer's type."""
    types = tuple([type for type, _ in arguments])
    return select(_call_of(function, types), *[_text(*argument) for argument in arguments], returns=returns)


@cache
def _in_sequence(first: str, second: str, shift: int) -> str:
    second = re.sub(r"\$(\d+)", lambda mark: f"${int(mark[1]) + shift}", second)
    return f"case when ({first})::text is not null then {second} end"


def after(first: Operation[Any], second: Operation[T]) -> Operation[T]:
    """Runs two operations in one statement, and gives the second's answer. The first must not answer null."""
    expression = _in_sequence(first.expression, second.expression, len(first.parameters))
    return Operation(expression, [*first.parameters, *second.parameters], second.read)


def _text(type: str, value: object) -> str | None:
    if value is None:
        return None
    if type in ("json", "jsonb"):
        return json(value)
    if type.endswith("[]"):
        return array(value)
    return str(value)


def json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def json_of_parts(parts: Sequence[bytes]) -> str:
    """A JSON array of values that are encoded already."""
    return f"[{b','.join(parts).decode()}]"


def records(parts: Sequence[bytes]) -> str:
    """Joins JSON texts for `string_to_array(..., chr(30))`, which splits them without parsing them.

    JSON cannot hold that character unescaped.
    """
    return b"\x1e".join(parts).decode()


def array(values: object) -> str:
    """An array literal. JSON writes numbers, and text without control characters, as PostgreSQL does."""
    return f"{{{json(values)[1:-1]}}}"


def follow(plan: Plan[T], run: Callable[[Operation[Any]], Any]) -> T:
    answer = None
    try:
        while True:
            answer = run(plan.send(answer))
    except StopIteration as end:
        return cast(T, end.value)


async def afollow(plan: Plan[T], run: Callable[[Operation[Any]], Awaitable[Any]]) -> T:
    answer = None
    try:
        while True:
            answer = await run(plan.send(answer))
    except StopIteration as end:
        return cast(T, end.value)
