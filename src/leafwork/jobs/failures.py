"""What an exception from a handler means for its job, and the text that is stored of it."""

import traceback
from collections.abc import Iterator
from types import TracebackType

from leafwork.errors import BpmnError, Permanent, Retry, Snooze

# The characters that are stored of each.
MAX_ERROR = 2_000
MAX_TRACEBACK = 16_000


def _original(error: BaseException) -> BaseException:
    """The exception that was raised, where Python has put one of its own in its place."""
    cause = error.__cause__
    if type(error) is RuntimeError and isinstance(cause, StopIteration | StopAsyncIteration):
        return cause  # neither may leave a coroutine or a generator
    # A context manager assigns to the exception that passes through it, which a frozen dataclass refuses.
    if (
        isinstance(error, AttributeError)
        and "'__traceback__'" in str(error)
        and error.__context__ is not None
    ):
        return _original(error.__context__)
    return error


def _members(error: BaseException) -> Iterator[BaseException]:
    """The exceptions in a group and in the groups within it, however deep they are nested."""
    stack = [error]
    while stack:
        if isinstance(error := _original(stack.pop()), BaseExceptionGroup):
            stack += reversed(error.exceptions)
        else:
            yield error


def _precedence(error: BaseException) -> int:
    """The lowest decides what becomes of the job."""
    if isinstance(error, Permanent):
        return 1 if isinstance(error, BpmnError) else 0
    if isinstance(error, Snooze):
        return 4
    return 2 if isinstance(error, Retry) else 3


def deciding_error(error: BaseException) -> BaseException:
    """The exception to act on. Of a group's, `Permanent` comes first and `Snooze` last."""
    return min(_members(error), key=_precedence)


def _one_line(error: BaseException) -> str:
    try:
        message = str(error)
    except BaseException:
        message = "<the exception cannot be printed>"
    return f"{type(error).__name__}: {message}" if message else type(error).__name__


def describe_error(error: BaseException) -> str:
    """The text that is stored for an exception: `ValueError: boom`. A group gets a line for each member."""
    return "\n".join(dict.fromkeys(map(_one_line, sorted(_members(error), key=_precedence))))


def is_printable(error: BaseException) -> bool:
    """Whether a log handler can write it out. Its class may raise, or its text hold lone surrogates."""
    try:
        "".join(traceback.format_exception(error)).encode()
    except BaseException:
        return False
    return True


def format_traceback(error: BaseException, frames: TracebackType | None) -> str:
    try:
        lines = traceback.format_exception(type(error), error, frames)
    except BaseException:  # its class raises when it is asked for its notes
        lines = ["Traceback (most recent call last):\n", *traceback.format_tb(frames), _one_line(error)]
    return "".join(lines)


def timeout_error(limit: float) -> str:
    return f"TimeoutError: the job ran past its timeout of {limit:g} seconds"


def storable(text: str, limit: int) -> str:
    """Text that PostgreSQL can hold. Both ends of a long one are kept, as the cause may be at either."""
    if len(text) > limit:
        text = f"{text[: limit // 2]} [...] {text[-limit // 2 :]}"
    return text.encode(errors="backslashreplace").decode().replace("\0", "\\x00")


def reported_error(text: str) -> str:
    """What is stored of the reason that a remote worker gives for a failure."""
    return storable(text, MAX_ERROR).strip() or "Failed: the worker gave no reason"
