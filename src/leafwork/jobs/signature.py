"""What a handler's annotations say about its arguments, its result and its children."""

import inspect
import types
from collections.abc import Callable
from typing import Any, Union, get_args, get_origin, get_type_hints

import msgspec

from leafwork.errors import ConfigurationError, InvalidValue
from leafwork.jobs.codec import Codec, Json
from leafwork.jobs.trees import Tree

Parameter = inspect.Parameter


class _ArgumentCodec(Codec):
    """Goes between a dict of arguments and a struct with one field for each parameter."""

    def _survives(self, value: Any, data: bytes) -> bool:
        try:
            return bool(value.items() <= msgspec.structs.asdict(self._decode(data)).items())
        except msgspec.ValidationError:
            return super()._survives(value, data)


def _field(parameter: Parameter, annotation: Any) -> tuple[Any, ...]:
    if parameter.default is Parameter.empty:
        return parameter.name, annotation
    return parameter.name, annotation, msgspec.field(default_factory=lambda: parameter.default)


def _result_type(annotation: Any) -> Any:
    """A handler that returns `Tree[T]` has a result of type `T`."""
    origin = get_origin(annotation) or annotation
    if origin in (Union, types.UnionType):
        members = tuple(map(_result_type, get_args(annotation)))
        return Any if Any in members else Union[members]  # noqa: UP007 (built at run time)
    if isinstance(origin, type) and issubclass(origin, Tree):
        return get_args(annotation)[-1] if get_args(annotation) else Any
    return annotation


def stored_parameters(name: str, function: Callable[..., Any], takes_results: bool) -> list[Parameter]:
    """The parameters that a job's arguments fill."""
    parameters = list(inspect.signature(function).parameters.values())
    if takes_results:
        if not parameters or parameters[0].kind > Parameter.POSITIONAL_OR_KEYWORD:
            raise ConfigurationError(
                f"finalizer {name!r} needs a first parameter for its children's Results."
            )
        del parameters[0]
    for parameter in parameters:
        if parameter.kind in (Parameter.POSITIONAL_ONLY, Parameter.VAR_POSITIONAL):
            raise ConfigurationError(
                f"{name!r} takes {parameter.name!r} only by position, but arguments are stored by name."
            )
    return parameters


class Signature:
    def __init__(self, name: str, function: Callable[..., Any], takes_results: bool) -> None:
        self._name = name
        try:
            hints = get_type_hints(function, include_extras=True)
        except NameError as error:
            raise ConfigurationError(
                f"the annotations of {name!r} are needed at run time, but {error}. "
                "Import or define it at the top level of the module."
            ) from None
        parameters = stored_parameters(name, function, takes_results)
        named = [p for p in parameters if p.kind is not Parameter.VAR_KEYWORD]
        self._positional = [p.name for p in named if p.kind is Parameter.POSITIONAL_OR_KEYWORD]

        what = f"the arguments of {name!r}"
        self._rest = Codec(hints.get(parameters[-1].name, Any), what) if named != parameters else None
        fields = [_field(p, hints.get(p.name, Any)) for p in named]
        struct = msgspec.defstruct("Arguments", fields, kw_only=True, forbid_unknown_fields=not self._rest)
        self._arguments = _ArgumentCodec(struct, what)
        self.result = Codec(_result_type(hints.get("return", Any)), f"the result of {name!r}")

        first = next(iter(inspect.signature(function).parameters), "") if takes_results else ""
        self.child = Codec((*get_args(hints.get(first)), Any)[0], f"a child's result for {name!r}")

    def encode_arguments(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bytes:
        given = dict(zip(self._positional, args, strict=False), **kwargs) if args else kwargs
        if len(given) != len(args) + len(kwargs):
            if twice := kwargs.keys() & self._positional[: len(args)]:
                raise InvalidValue(f"{self._name!r} got the argument {twice.pop()!r} twice.")
            raise InvalidValue(
                f"{self._name!r} takes {len(self._positional)} positional arguments, but got {len(args)}."
            )
        data = self._arguments.encode(given)
        if self._rest:
            self.decode_arguments(data)
        return data

    def decode_arguments(self, data: Json) -> dict[str, Any]:
        arguments = msgspec.structs.asdict(self._arguments.decode(data))
        if self._rest:
            for name, value in msgspec.json.decode(data, type=dict[str, msgspec.Raw]).items():
                if name not in arguments:
                    try:
                        arguments[name] = self._rest.decode(value)
                    except InvalidValue as error:
                        raise InvalidValue(f"{error} - in `{name}`") from None
        return arguments
