"""Why a value cannot be written or read, and where in it."""

from typing import Self

from leafwork.jobs.limits import MAX_VALUE_DEPTH


class Work:
    """A task, a job or a tree, none of which is a value."""

    __slots__ = ()


class Refusal(Exception):
    """Gathers its place on the way out. It names types and not contents, which may be secret."""

    def __init__(self, reason: str, way_out: str = "", path: str = "") -> None:
        self.reason, self.way_out, self.path = reason, way_out, path

    def at(self, step: str) -> Self:
        self.path = step + self.path
        return self

    def __str__(self) -> str:
        path = self.path if len(self.path) < 200 else f"{self.path[:200]}..."
        text = (
            self.reason + (f" - at `${path}`" if path else "") + (f". {self.way_out}" if self.way_out else "")
        )
        return text.encode(errors="backslashreplace").decode()


def refusal_of(error: Exception) -> Refusal:
    """For whatever msgspec or a value's own class has raised."""
    if isinstance(error, Refusal):
        return error
    if isinstance(error, RecursionError):
        return Refusal(f"it holds itself, or is nested deeper than the limit of {MAX_VALUE_DEPTH} levels")
    if type(error).__module__.startswith("msgspec"):
        reason, _, path = str(error).partition(" - at `$")
        return Refusal(reason, path=path.removesuffix("`"))
    return Refusal(f"{type(error).__name__}: {error}")


def unwritable(value: object) -> Refusal:
    if isinstance(value, Work):
        return Refusal(
            "a job cannot be written as JSON", "Return one tree, such as `finalizer.job() << jobs`."
        )
    is_like_list = hasattr(value, "__iter__")
    return Refusal(
        f"a value of type {type(value).__name__} cannot be written as JSON",
        "Pass a list." if is_like_list else "Convert it to dicts, lists, text and numbers.",
    )


def mismatch(expected: str, value: object, way_out: str = "") -> Refusal:
    if isinstance(value, Work):
        return unwritable(value)
    got = "None" if value is None else type(value).__name__
    return Refusal(
        f"Expected `{expected}`, got `{got}`", way_out or "Convert the value, or change the annotation."
    )


def key_step(key: object) -> str:
    return f".{key:.80}" if type(key) is str else f"[{key!r:.80}]"
