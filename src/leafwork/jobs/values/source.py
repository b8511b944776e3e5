"""Functions compiled from generated source, which spare ordinary values a Python call for each field."""

import itertools
import re
from collections.abc import Callable
from typing import Any

_objects: dict[str, object] = {}
_numbers = itertools.count()


def ref(value: object) -> str:
    """A name by which generated source can use an object, so that no user's text is ever pasted into it."""
    name = f"_{id(value)}"
    _objects[name] = value
    return name


def compiled(*lines: str) -> Callable[[Any], Any]:
    """A function of `value` with these lines as its body."""
    text = "\n    ".join(["def convert(value):", *lines])
    names: dict[str, Any] = {
        name: _objects[name] for name in re.findall(r"\b_\d+\b", text) if name in _objects
    }
    exec(compile(text, "<leafwork values>", "exec"), names)
    function: Callable[[Any], Any] = names["convert"]
    return function


# A guard is a Python expression in which `$` stands for a value.


def applied(guard: str, expression: str) -> str:
    return f"({guard.replace('$', expression)})"


def predicate(guard: str) -> Callable[[Any], Any]:
    return compiled(f"return {applied(guard, 'value')}")


def type_is(cls: type) -> str:
    return f"type($) is {ref(cls)}"


def for_all(guard: str, items: str = "$") -> str:
    """A guard which holds if the given one does for each of the items."""
    if only := re.fullmatch(r"type\(\$\) is (\w+)", guard):
        return f"{{*map(type, {items})}} <= {{{only[1]}}}"
    item = f"item{next(_numbers)}"
    return f"all([{applied(guard, item)} for {item} in {items}])"


def shortened(guard: str) -> str:
    """Makes a long guard a call, since a class that many fields use would be spelled out for each."""
    return guard if len(guard) < 1000 else f"{ref(predicate(guard))}($)"
