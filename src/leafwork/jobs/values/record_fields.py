"""Reads the fields of dataclasses, attrs classes, structs, named tuples and typed dicts."""

import dataclasses
import sys
from collections.abc import Callable
from dataclasses import MISSING, InitVar
from typing import Annotated, Any, NotRequired, Required, get_args, get_origin

import msgspec

from leafwork.jobs.values import records
from leafwork.jobs.values.annotations import form_name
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
        fields = [_field(name, convert, cls._field_defaults.get(name, MISSING)) for name in cls._fields]
        return records.NamedTuple(cls, fields, ignores_unknown)
    if is_typed_dict(cls):
        fields = [
            Field(name, name, convert(name), _is_required(hint, name in cls.__required_keys__))
            for name, hint in hints.items()
        ]
        return records.TypedDict(cls, fields, ignores_unknown)
    if dataclasses.is_dataclass(cls):
        return _dataclass(cls, hints, convert, ignores_unknown)
    fields = [_attrs_field(field, convert) for field in cls.__attrs_attrs__]
    return records.Instance(cls, fields, ignores_unknown, _attrs_hooks(cls))


def _is_required(hint: Any, by_default: bool) -> bool:
    """A typed dict does not see these marks itself when its annotations are text."""
    origin = get_origin(hint)
    if origin in (Required, NotRequired):
        return origin is Required
    is_wrapped = origin is Annotated or form_name(hint) == "ReadOnly"
    return _is_required(get_args(hint)[0], by_default) if is_wrapped else by_default


def _field(name: str, convert: Convert, default: Any, factory: Any = MISSING) -> Field:
    if factory is not MISSING:
        constant = () if factory is tuple else msgspec.UNSET
        return Field(name, name, convert(name), False, lambda _: factory(), constant=constant)
    if default is MISSING or default is msgspec.UNSET:
        return Field(name, name, convert(name), default is MISSING)
    return Field(name, name, convert(name), False, lambda _: default, constant=default)


def _struct_field(info: msgspec.structs.FieldInfo, convert: Convert) -> Field:
    defaults = (
        MISSING if each is msgspec.NODEFAULT else each for each in (info.default, info.default_factory)
    )
    return dataclasses.replace(_field(info.name, convert, *defaults), key=info.encode_name)


def _dataclass(cls: Any, hints: dict[str, Any], convert: Convert, ignores_unknown: bool) -> Converter:
    # An InitVar is not stored, so `__post_init__` gets its default, and is not run if there is none.
    given = [
        info.default
        for name, info in cls.__dataclass_fields__.items()
        if hints.get(name) is InitVar or isinstance(hints.get(name), InitVar)
    ]
    has_hook = hasattr(cls, "__post_init__") and all(default is not MISSING for default in given)
    fields = []
    for info in dataclasses.fields(cls):
        fields.append(field := _field(info.name, convert, info.default, info.default_factory))
        field.is_init, field.is_required = info.init, field.is_required and info.init
    hooks = [lambda made: made.__post_init__(*given)] if has_hook else []
    return records.Instance(cls, fields, ignores_unknown, hooks)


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
    made = Field(field.name, field.name, convert(field.name), is_required, is_init=field.init)
    if has_default:
        made.default, made.constant = default, msgspec.UNSET if field.converter else field.default
    return made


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
