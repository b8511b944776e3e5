"""What a handler's annotations say about its arguments, its result and its children."""

import inspect
import types
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from functools import cached_property
from typing import Any, get_args, get_origin

import msgspec

from leafwork.errors import ConfigurationError, InvalidValue
from leafwork.jobs.callables import innermost, signature_of
from leafwork.jobs.codec import Codec, Json, ResultCodec, reading_annotations
from leafwork.jobs.trees import Tree
from leafwork.jobs.values.annotations import (
    Namespace,
    bare,
    evaluated,
    form_name,
    is_union,
    namespace_of,
    union_of,
)
from leafwork.jobs.values.builder import Builder
from leafwork.jobs.values.loose import Loose
from leafwork.jobs.values.records import Arguments, Field
from leafwork.jobs.values.untyped import is_json

Parameter = inspect.Parameter

_decode_fields = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


def _struct_of(parameters: list[Parameter]) -> type[msgspec.Struct]:
    """A struct that is called like the function. An argument left out stays out, for the worker's default."""

    def fields(kind: object) -> list[Any]:
        return [
            (p.name, Any, msgspec.NODEFAULT if p.default is p.empty else msgspec.UNSET)
            for p in parameters
            if p.kind is kind
        ]

    positional = msgspec.defstruct("Positional", fields(Parameter.POSITIONAL_OR_KEYWORD))
    return msgspec.defstruct("Arguments", fields(Parameter.KEYWORD_ONLY), bases=(positional,), kw_only=True)


def _is_subclass(annotation: Any, base: type) -> bool:
    cls = get_origin(annotation) or annotation
    return isinstance(cls, type) and issubclass(cls, base)


def _element(annotation: Any, namespace: Namespace) -> Any:
    """The T of `list[T]` or `Results[T]`."""
    annotation = bare(annotation, namespace)
    if is_union(annotation):
        return union_of([_element(member, namespace) for member in get_args(annotation)])
    return annotation if annotation is types.NoneType else (*get_args(annotation), Any)[0]


def _result_type(annotation: Any, namespace: Namespace) -> Any:
    """A returned `Tree[T]` stands for a `T`, and an error that a batch returns is no result."""
    inner = bare(annotation, namespace)
    if _is_subclass(inner, Tree):
        return get_args(inner)[-1] if get_args(inner) else Any
    if is_union(inner):
        kept = [m for m in get_args(inner) if not _is_subclass(bare(m, namespace), BaseException)]
        members = [_result_type(member, namespace) for member in kept]
        if members != list(get_args(inner)):
            return Any if Any in members else union_of(members or [None])
    return Any if inner is Any else annotation


def _awaited(annotation: Any, namespace: Namespace) -> Any:
    inner = bare(annotation, namespace)
    return (
        get_args(inner)[-1] if get_origin(inner) in (Awaitable, Coroutine) and get_args(inner) else annotation
    )


def stored_parameters(name: str, function: Callable[..., Any], takes_results: bool) -> list[Parameter]:
    """The parameters that a job's arguments fill."""
    parameters = list(signature_of(function).parameters.values())
    if takes_results:
        if not parameters or parameters[0].kind > Parameter.POSITIONAL_OR_KEYWORD:
            raise ConfigurationError(
                f"finalizer {name!r} needs a first parameter for its children's Results."
            )
        del parameters[0]
    for parameter in parameters:
        if parameter.kind in (Parameter.POSITIONAL_ONLY, Parameter.VAR_POSITIONAL):
            raise ConfigurationError(
                f"{name!r} takes {parameter.name!r} only by position, but arguments are stored by name. "
                "Name each parameter, or use `functools.wraps` if this is a decorator's wrapper."
            )
    return parameters


class _Parameters:
    """Writes and reads the arguments of one handler."""

    def __init__(self, what: str, parameters: list[Parameter], builder: Builder) -> None:
        named = [p for p in parameters if p.kind is not Parameter.VAR_KEYWORD]
        self.bind, self.rest = _struct_of(named), None
        if len(named) < len(parameters):
            hint = parameters[-1].annotation
            hint = get_args(hint)[0] if form_name(hint) == "Unpack" else dict[str, hint]  # type: ignore[valid-type]
            self.rest = Codec(hint, what, builder.converter(hint))
        fields = [Field(p.name, p.name, builder.converter(p.annotation), p.default is p.empty) for p in named]
        self.converters = {field.name: field.converter for field in fields}
        ignores_unknown = bool(self.rest) or builder.for_variables
        self.named = Codec(self.bind, what, Arguments(self.bind, fields, ignores_unknown))

    def decode(self, data: Json) -> dict[str, Any]:
        arguments: dict[str, Any] = self.named.decode(data)
        if self.rest:
            rest = {name: raw for name, raw in _decode_fields(data).items() if name not in self.converters}
            arguments |= self.rest.decode(msgspec.json.encode(rest))
        return arguments


class Signature:
    def __init__(self, name: str, function: Callable[..., Any], takes_results: bool, batched: bool) -> None:
        self._name = name
        self._namespace = namespace = namespace_of(innermost(function))

        def hint(annotation: Any) -> Any:
            return Any if annotation is Parameter.empty else evaluated(annotation, namespace)

        with reading_annotations(repr(name)):
            signature = signature_of(function)
            returned = _awaited(hint(signature.return_annotation), namespace)
            element: Any = Any
            if takes_results or batched:
                element = _element(hint(next(iter(signature.parameters.values())).annotation), namespace)
            if batched:
                self._parameters = [Parameter("item", Parameter.POSITIONAL_OR_KEYWORD, annotation=element)]
                returned = _element(returned, namespace)
            else:
                stored = stored_parameters(name, function, takes_results)
                self._parameters = [p.replace(annotation=hint(p.annotation)) for p in stored]
            self._returned = ResultCodec(
                _result_type(returned, namespace), f"the result of {name!r}", namespace
            )
        self.result: Codec = self._returned
        self.child = ResultCodec(
            element if takes_results else Any, f"a child's result for {name!r}", namespace
        )
        self._arguments = arguments = self._read_parameters(for_variables=False)
        # What every job needs is one attribute away.
        self._bind, self._rest, self._named = arguments.bind, arguments.rest, arguments.named
        self._parse, self._build = arguments.named.parse, arguments.named.build

    def _read_parameters(self, for_variables: bool) -> _Parameters:
        with reading_annotations(what := f"the arguments of {self._name!r}"):
            return _Parameters(what, self._parameters, Builder(self._namespace, for_variables))

    def encode_arguments(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bytes:
        if self._rest:
            return self._encode_with_rest(args, kwargs, self._rest)
        try:
            bound = self._bind(*args, **kwargs)
        except TypeError as error:
            raise InvalidValue(f"{self._named.what}: {error}") from None
        return self._named.encode(bound)

    def _encode_with_rest(self, args: tuple[Any, ...], kwargs: dict[str, Any], rest: Codec) -> bytes:
        known = self._arguments.converters
        try:
            bound = self._bind(*args, **{name: value for name, value in kwargs.items() if name in known})
        except TypeError as error:
            raise InvalidValue(f"{self._named.what}: {error}") from None
        named = self._named.encode(bound)
        others = rest.encode({name: value for name, value in kwargs.items() if name not in known})
        if b"{}" in (named, others):
            return others if named == b"{}" else named
        data = b"%b,%b" % (named[:-1], others[1:])
        rest.check_length(data)
        return data

    def decode_arguments(self, data: Json) -> dict[str, Any]:
        if self._rest:
            return self._arguments.decode(data)
        try:
            return self._build(self._parse(data))  # type: ignore[misc,no-any-return]
        except Exception as error:
            raise self._named.invalid(error) from None

    def as_json(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """Some arguments by name, each in JSON's own types. One that is so already is left as it is."""
        converted = dict(arguments)
        for name, value in arguments.items():
            if is_json(value):
                continue
            if converter := self._arguments.converters.get(name):
                converted[name] = msgspec.json.decode(
                    Codec(Any, f"{self._named.what}, in `{name}`", converter).encode(value)
                )
            elif self._rest:
                converted |= msgspec.json.decode(self._rest.encode({name: value}))
        return converted

    @property
    def names(self) -> tuple[str, ...] | None:
        """The parameters, or None if it takes any."""
        return None if self._rest else self._bind.__struct_fields__

    # A process's variables belong to its model, so they may have fields that a handler does not know.

    @cached_property
    def _variables(self) -> _Parameters:
        return self._read_parameters(for_variables=True)

    @cached_property
    def _any_as_variables(self) -> Codec:
        return Codec(Any, self.result.what, Loose())

    def encode_variables(self, result: Any) -> bytes:
        """The result of a model's task, whose fields become variables."""
        if self.result.annotation is not Any:
            self._returned.for_variables.encode(result)
        return self._any_as_variables.encode(result)

    def decode_variables(self, data: Json) -> dict[str, Any]:
        """As `decode_arguments`, but passes over the variables and the fields that it does not know."""
        return self._variables.decode(data)
