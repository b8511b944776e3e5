"""What a handler's annotations say about its arguments, its result and its children."""

import inspect
import types
from collections.abc import Callable
from typing import Any, Union, get_args, get_origin, get_type_hints

import msgspec

from leafwork.errors import ConfigurationError, InvalidValue
from leafwork.jobs.codec import Codec, Json
from leafwork.jobs.trees import Tree
from leafwork.jobs.variables import checked_json

Parameter = inspect.Parameter

_decode_fields = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


def _struct_of(parameters: list[Parameter], hints: dict[str, Any], closed: bool) -> type[msgspec.Struct]:
    """A struct that is called like the function. An argument left out stays out, for the worker's default."""

    def fields(kind: object) -> list[Any]:
        return [
            (p.name, hints.get(p.name, Any), msgspec.NODEFAULT if p.default is p.empty else msgspec.UNSET)
            for p in parameters
            if p.kind is kind
        ]

    positional = msgspec.defstruct("Positional", fields(Parameter.POSITIONAL_OR_KEYWORD))
    return msgspec.defstruct(
        "Arguments",
        fields(Parameter.KEYWORD_ONLY),
        bases=(positional,),
        kw_only=True,
        forbid_unknown_fields=closed,
    )


def _is_error(annotation: Any) -> bool:
    return isinstance(annotation, type) and issubclass(annotation, BaseException)


def _element(annotation: Any) -> Any:
    """The T of `list[T]` or `Results[T]`."""
    if get_origin(annotation) in (Union, types.UnionType):
        return Union[tuple(map(_element, get_args(annotation)))]  # noqa: UP007 (built at run time)
    return annotation if annotation is types.NoneType else (*get_args(annotation), Any)[0]


def _result_type(annotation: Any) -> Any:
    """A handler that returns `Tree[T]` has a result of type `T`."""
    origin = get_origin(annotation) or annotation
    if origin in (Union, types.UnionType):
        members = tuple(_result_type(member) for member in get_args(annotation) if not _is_error(member))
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
    def __init__(self, name: str, function: Callable[..., Any], takes_results: bool, batched: bool) -> None:
        try:
            hints = get_type_hints(function, include_extras=True)
        except NameError as error:
            raise ConfigurationError(
                f"the annotations of {name!r} are needed at run time, but {error}. "
                "Import or define it at the top level of the module."
            ) from None
        parameters = stored_parameters(name, function, takes_results)
        first = hints.get(next(iter(inspect.signature(function).parameters), ""))
        if batched:
            parameters = [Parameter("item", Parameter.POSITIONAL_OR_KEYWORD)]
            hints = {"item": _element(first), "return": _element(hints.get("return"))}
        what = f"the arguments of {name!r}"
        rest = [p.name for p in parameters if p.kind is Parameter.VAR_KEYWORD]
        self._rest = Codec(hints.get(rest[0], Any), what) if rest else None
        self._bind = _struct_of(parameters, hints, closed=not rest)
        self._arguments = Codec(self._bind, what)
        self._all_required = not rest and all(p.default is p.empty for p in parameters)
        self.result = Codec(_result_type(hints.get("return", Any)), f"the result of {name!r}")
        self.child = Codec(_element(first) if takes_results else Any, f"a child's result for {name!r}")

    def encode_arguments(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bytes:
        if self._rest and (extra := [name for name in kwargs if name not in self._bind.__struct_fields__]):
            return self._encode_with_rest(args, kwargs, extra)
        try:
            bound = self._bind(*args, **kwargs)
        except TypeError as error:
            raise InvalidValue(f"{self._arguments.what}: {error}") from None
        return self._arguments.encode(bound)

    def _encode_with_rest(self, args: tuple[Any, ...], kwargs: dict[str, Any], extra: list[str]) -> bytes:
        named = self.encode_arguments(args, {name: kwargs[name] for name in kwargs.keys() - extra})
        rest = Codec(Any, self._arguments.what).encode({name: kwargs[name] for name in extra})
        data = rest if named == b"{}" else b"%b,%b" % (named[:-1], rest[1:])
        self.decode_arguments(data)
        return data

    @property
    def names(self) -> tuple[str, ...] | None:
        """The parameters, or None if it takes any."""
        return None if self._rest else self._bind.__struct_fields__

    def encode_variables(self, result: Any) -> bytes:
        """The result of a model's task, whose fields become variables."""
        self.result.encode(result)
        return checked_json(result)

    def decode_variables(self, data: Json) -> dict[str, Any]:
        """As `decode_arguments`, but passes over the variables that it has no parameter for."""
        if (names := self.names) is not None:
            variables = _decode_fields(data)
            data = msgspec.json.encode({name: variables[name] for name in names if name in variables})
        return self.decode_arguments(data)

    def decode_arguments(self, data: Json) -> dict[str, Any]:
        arguments = msgspec.structs.asdict(self._arguments.decode(data))
        if self._all_required:
            return arguments
        if self._rest:
            for name, value in _decode_fields(data).items():
                if name not in arguments:
                    try:
                        arguments[name] = self._rest.decode(value)
                    except InvalidValue as error:
                        raise InvalidValue(f"{error} - in `{name}`") from None
        return {name: value for name, value in arguments.items() if value is not msgspec.UNSET}
