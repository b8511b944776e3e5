"""What an annotation stands for: evaluates text, and sees through aliases and type variables."""

import sys
import types
import typing
from collections.abc import Mapping
from typing import Annotated, Any, ForwardRef, TypeVar, get_args, get_origin, get_type_hints

Namespace = dict[str, Any]

# They say how a name may be used, and nothing about its value.
_QUALIFIERS = frozenset({"Final", "Required", "NotRequired", "ReadOnly"})


def namespace_of(owner: Any) -> Namespace:
    """The names that the annotations of a function, a class or an alias can use."""
    module = sys.modules.get(getattr(owner, "__module__", ""))
    names = getattr(owner, "__globals__", None) or (vars(module) if module else {})
    return names | {parameter.__name__: parameter for parameter in getattr(owner, "__type_params__", ())}


def evaluated(annotation: Any, namespace: Namespace) -> Any:
    """Raises NameError for a name that is not defined."""
    holder = types.SimpleNamespace(__annotations__={"it": annotation})
    # With locals of its own, typing does not reuse what the same text meant in another module.
    return get_type_hints(holder, namespace, {}, include_extras=True)["it"]


def form_name(annotation: Any) -> str | None:
    """The name of a form such as `Unpack[...]`, which is the same in typing and in typing_extensions."""
    form = get_origin(annotation) or annotation
    return None if isinstance(form, type) else getattr(form, "_name", None)  # a class's `_name` is the user's


def is_union(annotation: Any) -> bool:
    return get_origin(annotation) in (typing.Union, types.UnionType)


def union_of(members: list[Any]) -> Any:
    return typing.Union[tuple(members)]  # noqa: UP007 (built at run time)


def is_alias(annotation: Any) -> bool:
    """Whether a `type` statement made it. It may have arguments."""
    return type(get_origin(annotation) or annotation).__name__ == "TypeAliasType"


def alias_value(annotation: Any) -> Any:
    alias = get_origin(annotation) or annotation
    value = evaluated(alias.__value__, namespace_of(alias) | {alias.__name__: alias})
    return substituted(value, dict(zip(alias.__type_params__, get_args(annotation), strict=False)))


def resolved(annotation: Any, namespace: Namespace) -> Any:
    """One step towards the type itself, or the annotation if it is that already. Keeps `Annotated`."""
    if annotation is None:
        return types.NoneType
    if isinstance(annotation, str | ForwardRef):
        return evaluated(annotation, namespace)
    if is_alias(annotation):
        return alias_value(annotation)
    if isinstance(annotation, TypeVar):
        if hasattr(annotation, "has_default") and annotation.has_default():
            return annotation.__default__  # type: ignore[attr-defined]
        if annotation.__constraints__:
            return union_of(list(annotation.__constraints__))
        return annotation.__bound__ or Any
    if hasattr(annotation, "__supertype__"):  # a NewType
        return annotation.__supertype__
    if form_name(annotation) in _QUALIFIERS:
        return (*get_args(annotation), Any)[0]
    return str if annotation is typing.LiteralString else annotation


def bare(annotation: Any, namespace: Namespace) -> Any:
    """The type itself, without aliases and metadata."""
    if get_origin(annotation) is Annotated:
        return bare(get_args(annotation)[0], namespace)
    inner = resolved(annotation, namespace)
    return annotation if inner is annotation else bare(inner, namespace)


def substituted(annotation: Any, arguments: Mapping[Any, Any]) -> Any:
    if isinstance(annotation, TypeVar):
        return arguments.get(annotation, annotation)
    if isinstance(annotation, type) or (is_alias(annotation) and not get_args(annotation)):
        parameters = getattr(annotation, "__pydantic_generic_metadata__", {}).get("parameters", ())
    else:
        parameters = getattr(annotation, "__parameters__", ())
    if not any(parameter in arguments for parameter in parameters):
        return annotation
    return annotation[tuple(arguments.get(parameter, parameter) for parameter in parameters)]


def field_hints(cls: type, arguments: tuple[Any, ...]) -> dict[str, Any]:
    """The annotations of a class and its bases, with their type variables filled in."""
    hints = _hints_of(cls)
    for field in getattr(cls, "__attrs_attrs__", ()):
        hints.setdefault(field.name, field.type or Any)
    return _filled(cls, arguments, hints)


def _hints_of(cls: type) -> dict[str, Any]:
    try:
        return get_type_hints(cls, include_extras=True)
    except NameError:  # a class that a function defines can still name itself and its bases
        names = {each.__name__: each for each in reversed(cls.__mro__)}
        return get_type_hints(cls, localns=names, include_extras=True)


def _filled(cls: type, arguments: tuple[Any, ...], hints: dict[str, Any]) -> dict[str, Any]:
    """Each base fills in its own fields first, since a subclass may reuse a variable for another type."""
    filled = dict(hints)
    for base in reversed(vars(cls).get("__orig_bases__", cls.__bases__)):
        origin = get_origin(base) or base
        if isinstance(origin, type) and origin not in (object, typing.Generic):
            same = {name: hint for name, hint in _hints_of(origin).items() if hints.get(name) == hint}
            filled |= _filled(origin, get_args(base), same)
    own = dict(zip(getattr(cls, "__parameters__", ()), arguments, strict=False))
    return {name: substituted(hint, own) for name, hint in filled.items()}
