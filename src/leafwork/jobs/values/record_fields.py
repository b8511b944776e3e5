"""Reads the fields of dataclasses, attrs classes, structs, named tuples and typed dicts."""

import dataclasses
import sys
from collections.abc import Callable
from typing import Annotated, Any, NotRequired, Required, get_args, get_origin

import msgspec

from leafwork.jobs.values import records
from leafwork.jobs.values.base import Converter
from leafwork.jobs.values.classes import field_names, is_named_tuple, is_typed_dict
from leafwork.jobs.values.records import Field

Convert = Callable[[str], Converter]  # gives the converter of the named field


def is_record(cls: type) -> bool:
    return field_names(cls) is not None or is_named_tuple(cls) or is_typed_dict(cls)


def record_converter(cls: Any, hints: dict[str, Any], convert: Convert, is_variable: bool) -> Converter:
    # This is how a class that is not pydantic's tells pydantic the same.
    ignores_unknown = is_variable or getattr(cls, "__pydantic_config__", {}).get("extra") == "ignore"
    if issubclass(cls, msgspec.Struct):
        fields = [_struct_field(field, convert) for field in msgspec.structs.fields(cls)]
        return records.Struct(cls, fields, ignores_unknown)
    if is_named_tuple(cls):
        fields = [Field(name, name, convert(name), name not in cls._field_defaults) for name in cls._fields]
        return records.NamedTuple(cls, fields, ignores_unknown)
    if is_typed_dict(cls):
        fields = [
            Field(name, name, convert(name), _is_required(hint, name in cls.__required_keys__))
            for name, hint in hints.items()
        ]
        return records.TypedDict(cls, fields, ignores_unknown)
    if dataclasses.is_dataclass(cls):
        fields = [_dataclass_field(field, convert) for field in dataclasses.fields(cls)]
        return records.Instance(cls, fields, ignores_unknown, _dataclass_hooks(cls, hints))  # type: ignore[arg-type]
    fields = [_attrs_field(field, convert) for field in cls.__attrs_attrs__]
    return records.Instance(cls, fields, ignores_unknown, _attrs_hooks(cls))


def _is_required(hint: Any, by_default: bool) -> bool:
    """A typed dict does not see these marks itself when its annotations are text."""
    origin = get_origin(hint)
    if origin in (Required, NotRequired):
        return origin is Required
    is_wrapped = origin is Annotated or getattr(origin, "_name", None) == "ReadOnly"
    return _is_required(get_args(hint)[0], by_default) if is_wrapped else by_default


def _struct_field(field: msgspec.structs.FieldInfo, convert: Convert) -> Field:
    factory = field.default_factory
    default = (lambda _: field.default) if factory is msgspec.NODEFAULT else (lambda _: factory())
    has_default = not field.required and field.default is not msgspec.UNSET
    return Field(
        field.name, field.encode_name, convert(field.name), field.required, default if has_default else None
    )


def _dataclass_field(field: dataclasses.Field[Any], convert: Convert) -> Field:
    default: Callable[[Any], Any] | None = None
    if (factory := field.default_factory) is not dataclasses.MISSING:
        default = lambda _: factory()  # noqa: E731
    elif field.default is not dataclasses.MISSING:
        default = lambda _: field.default  # noqa: E731
    return Field(field.name, field.name, convert(field.name), field.init and not default, default, field.init)


def _dataclass_hooks(cls: Any, hints: dict[str, Any]) -> list[Callable[[Any], Any]]:
    if not hasattr(cls, "__post_init__"):
        return []
    # An InitVar is not stored, so `__post_init__` gets its default, or fails for the lack of one.
    given = [
        field.default
        for name, field in cls.__dataclass_fields__.items()
        if isinstance(hints.get(name), dataclasses.InitVar) and field.default is not dataclasses.MISSING
    ]
    return [lambda made: made.__post_init__(*given)]


def _attrs_field(field: Any, convert: Convert) -> Field:
    def default(made: Any) -> Any:
        value = field.default
        if hasattr(value, "takes_self"):
            value = value.factory(made) if value.takes_self else value.factory()
        return (
            field.converter(value)
            if field.converter and not hasattr(field.converter, "takes_self")
            else value
        )

    has_default = field.default is not sys.modules["attr"].NOTHING
    is_required = field.init and not has_default
    return Field(
        field.name, field.name, convert(field.name), is_required, default if has_default else None, field.init
    )


def _attrs_hooks(cls: Any) -> list[Callable[[Any], Any]]:
    hooks: list[Callable[[Any], Any]] = []
    if "_attrs_cached_hash" in getattr(getattr(cls.__hash__, "__code__", None), "co_names", ()):
        hooks.append(lambda made: object.__setattr__(made, "_attrs_cached_hash", None))
    if hasattr(cls, "__attrs_pre_init__") and cls.__attrs_pre_init__.__code__.co_argcount == 1:
        hooks.append(cls.__attrs_pre_init__)
    if any(field.validator for field in cls.__attrs_attrs__):
        hooks.append(sys.modules["attr"].validate)
    if hasattr(cls, "__attrs_post_init__"):
        hooks.append(cls.__attrs_post_init__)
    return hooks
