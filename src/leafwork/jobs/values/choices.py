"""The converter of enums and of `Literal` types."""

from collections.abc import Collection
from contextlib import suppress
from enum import Enum
from typing import Any

import msgspec

from leafwork.jobs.values.base import Converter, encode, kind_of
from leafwork.jobs.values.classes import plain_scalar
from leafwork.jobs.values.comparison import is_same
from leafwork.jobs.values.refusal import Refusal, mismatch
from leafwork.jobs.values.source import ref, type_is
from leafwork.jobs.values.untyped import dump_loosely, dump_unchecked


class Choice(Converter):
    """One of a fixed set of values: the members of an enum, or those of a Literal."""

    def __init__(self, annotation: Any, choices: Collection[Any]) -> None:
        is_enum = isinstance(annotation, type)
        self.name = annotation.__name__ if is_enum else f"Literal{list(choices)}"
        self._choices = [(choice, msgspec.json.decode(encode(dump_loosely(choice)))) for choice in choices]
        self.classes = tuple({type(choice) for choice in choices})
        self.kinds = frozenset(kind_of(encode(stored)) for _, stored in self._choices)
        for choice in choices:  # in a process's variables, a Decimal value is a number rather than text
            with suppress(Refusal):
                if (data := encode(dump_unchecked(choice))) != encode(dump_loosely(choice)):
                    self._choices.append((choice, msgspec.json.decode(data)))
        # msgspec reads the choices itself only if they are all text or all integers.
        if {type(choice.value if is_enum else choice) for choice in choices} in ({str}, {int}):
            self.wire, self.guard = annotation, type_is(*self.classes)
            if not is_enum:
                self.guard += f" and $ in {ref(frozenset(choices))}"
        else:
            self.wire, self.build = Any, self._find

    def _find(self, stored: Any) -> Any:
        exact = (choice for choice, each in self._choices if type(each) is type(stored) and each == stored)
        widened = (choice for choice, each in self._choices if type(each) is float and is_same(stored, each))
        for choice in (*exact, *widened):
            return choice
        raise Refusal(f"Invalid value {stored!r:.80} for `{self.name}`")

    def holds(self, value: Any) -> bool:
        if self.guard:  # it also knows the combinations of flags
            return bool(self.is_safe(value))
        return any(type(choice) is type(value) and choice == value for choice, _ in self._choices)

    def dump(self, value: Any) -> Any:
        is_exact = self.holds(value)
        given = value if is_exact else plain_scalar(value)
        for choice, stored in self._choices:
            may_be_equal = isinstance(given, str | int | float) and bool not in (type(given), type(choice))
            may_be_equal &= not (isinstance(value, Enum) and isinstance(choice, Enum))
            if (type(choice) is type(given) if is_exact else may_be_equal) and choice == given:
                if self._find(stored) is not choice:
                    raise Refusal(f"two values of `{self.name}` are one in JSON", "Give each its own.")
                return stored
        raise mismatch(self.name, value, "Pass one of its values.")
