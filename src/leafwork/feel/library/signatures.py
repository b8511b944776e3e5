"""Turns Python functions into FEEL functions. Parameter names and annotations are the FEEL signature."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal, localcontext
from functools import cached_property
from types import UnionType
from typing import Any, TypeAlias, TypeVar, get_args, get_origin

from leafwork.feel.limits import spend_on
from leafwork.feel.values import DECIMAL128, Function, Value, to_feel

F = TypeVar("F", bound=Callable[..., Any])
Check: TypeAlias = Callable[[Value], Value]


class Mismatch(Exception):
    """The arguments do not fit this signature, although they may fit another."""


def _check(annotation: Any) -> Check:
    """Gives a function that passes an argument on as the annotated type, or raises Mismatch."""
    if annotation is Any:
        return lambda value: value
    if get_origin(annotation) is list:
        return _list_check(*get_args(annotation))
    options = get_args(annotation) if isinstance(annotation, UnionType) else [annotation]
    kinds = {get_origin(option) or option for option in options}

    def check(value: Value) -> Value:
        if type(value) is list and len(value) == 1 and list not in kinds:
            value = value[0]
        if type(value) in kinds:
            return value
        if type(value) is Decimal and int in kinds:
            return int(value)
        raise Mismatch

    return check


def _list_check(item_annotation: Any) -> Check:
    check_item = _check(item_annotation)

    def check(value: Value) -> Value:
        if value is None:
            raise Mismatch
        items = value if type(value) is list else [value]
        return items if item_annotation is Any else list(map(check_item, items))

    return check


class Signature:
    """`start_position` is `start position` in FEEL, and `from_` is `from`.

    A `checked` function is a built-in: it gets only the types that it names, and is null where it fails.
    """

    def __init__(self, implementation: Callable[..., Value], *, checked: bool = True) -> None:
        self.implementation = implementation
        self.checked = checked

    @cached_property
    def parameters(self) -> dict[str, inspect.Parameter]:
        declared = inspect.signature(self.implementation).parameters
        return {name.replace("_", " ").strip(): parameter for name, parameter in declared.items()}

    @cached_property
    def _shape(self) -> tuple[list[Check], int, bool]:
        parameters = self.parameters.values()
        checks = [_check(parameter.annotation if self.checked else Any) for parameter in parameters]
        required = sum(parameter.default is parameter.empty for parameter in parameters)
        return checks, required, any(parameter.kind is parameter.VAR_POSITIONAL for parameter in parameters)

    def by_position(self, arguments: Sequence[Value]) -> Value:
        checks, required, variadic = self._shape
        if variadic:
            checks = checks + checks[-1:] * (len(arguments) - len(checks))
        if not required <= len(arguments) <= len(checks):
            raise Mismatch
        return self._run([check(argument) for check, argument in zip(checks, arguments, strict=False)])

    def by_name(self, arguments: Mapping[str, Value]) -> Value:
        given = {name.replace("_", " "): value for name, value in arguments.items()}
        if not given.keys() <= self.parameters.keys():
            raise Mismatch
        values = []
        for check, (name, parameter) in zip(self._shape[0], self.parameters.items(), strict=True):
            defaulted = name not in given and parameter.default is not parameter.empty
            values.append(parameter.default if defaulted else check(given.get(name)))
        return self._run(values)

    def _run(self, arguments: Sequence[Value]) -> Value:
        if not self.checked:
            return to_feel(self.implementation(*arguments))
        for argument in arguments:
            spend_on(argument)
        try:
            with localcontext(DECIMAL128):
                result = self.implementation(*arguments)
        except (ArithmeticError, ValueError):
            return None
        spend_on(result)
        return Decimal(result) if type(result) is int else result


def overloaded(signatures: Sequence[Signature]) -> Function:
    def first_fit(forms: Sequence[Callable[[Any], Value]]) -> Callable[[Any], Value]:
        def call(arguments: Any) -> Value:
            for form in forms:
                try:
                    return form(arguments)
                except Mismatch:
                    continue
            return None

        return call

    return Function(
        first_fit([signature.by_position for signature in signatures]),
        first_fit([signature.by_name for signature in signatures]),
    )


class Topic:
    """Collects a module's functions. Those that share a name are tried in the order of definition."""

    def __init__(self) -> None:
        self.functions: dict[str, list[Signature]] = {}

    def __call__(self, *names: str, spread: bool = False) -> Callable[[F], F]:
        """With `spread`, the function's one list may also be given as separate arguments."""

        def register(implementation: F) -> F:
            whole = Signature(implementation)

            def from_items(*items: Value) -> Value:
                return whole.by_position([list(items)])

            for name in names:
                self.functions.setdefault(name, []).extend(
                    [whole, Signature(from_items)] if spread else [whole]
                )
            return implementation

        return register
