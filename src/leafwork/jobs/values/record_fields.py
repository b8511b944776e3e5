"""Reads the fields of dataclasses, attrs classes, structs, named tuples and typed dicts."""

import dataclasses
import sys
from collections.abc import Callable
from dataclasses import MISSING, InitVar, replace
from itertools import compress
from typing import Annotated, Any, NotRequired, Required, get_args, get_origin

import msgspec

from leafwork.jobs.values.annotations import form_name
from leafwork.jobs.values.base import Converter
from leafwork.jobs.values.classes import field_names, is_named_tuple, is_typed_dict
from leafwork.jobs.values.records import Field, Instance, NamedTuple, Struct, TypedDict
from leafwork.jobs.values.unions import with_default

Convert = Callable[[Any], Converter]


def is_record(cls: type) -> bool:
    return field_names(cls) is not None or is_named_tuple(cls) or is_typed_dict(cls)


def record_converter(cls: Any, hints: dict[str, Any], convert: Convert, is_variable: bool) -> Converter:
    """`convert` gives the converter of an annotation."""
    # This is how a class that is not pydantic's tells pydantic the same.
    ignores_unknown = is_variable or getattr(cls, "__pydantic_config__", {}).get("extra") == "ignore"

    def converter(hint: Any, default: Any) -> Converter:
        """A variable is written with all its fields, so one such as `zip: str = None` must read null."""
        return with_default(convert, hint, default) if is_variable else convert(hint)

    def field(name: str, default: Any, factory: Any = MISSING, is_init: bool = True) -> Field:
        is_required = is_init and default is MISSING and factory is MISSING
        made = Field(name, name, converter(hints.get(name, Any), default), is_required, is_init=is_init)
        if factory is not MISSING:
            made.default, made.constant = lambda _: factory(), () if factory is tuple else msgspec.UNSET
        elif default is not MISSING and default is not msgspec.UNSET:
            made.default, made.constant = lambda _: default, default
        return made

    if issubclass(cls, msgspec.Struct):
        fields = [
            replace(field(info.name, *_struct_defaults(info)), key=info.encode_name)
            for info in msgspec.structs.fields(cls)
        ]
        return Struct(cls, fields, ignores_unknown)
    if is_named_tuple(cls):
        fields = [field(name, cls._field_defaults.get(name, MISSING)) for name in cls._fields]
        return NamedTuple(cls, fields, ignores_unknown)
    if is_typed_dict(cls):
        fields = [
            Field(name, name, convert(hint), _is_required(hint, name in cls.__required_keys__))
            for name, hint in hints.items()
        ]
        return TypedDict(cls, fields, ignores_unknown)
    if hasattr(cls, "__dataclass_fields__"):
        fields = [field(f.name, f.default, f.default_factory, f.init) for f in dataclasses.fields(cls)]
        return Instance(cls, fields, ignores_unknown, _dataclass_hooks(cls, hints))
    fields = [_attrs_field(info, converter(hints[info.name], info.default)) for info in cls.__attrs_attrs__]
    return Instance(cls, fields, ignores_unknown, _attrs_hooks(cls))


def _is_required(hint: Any, by_default: bool) -> bool:
    """A typed dict does not see these marks itself when its annotations are text."""
    origin = get_origin(hint)
    if origin in (Required, NotRequired):
        return origin is Required
    is_wrapped = origin is Annotated or form_name(hint) == "ReadOnly"
    return _is_required(get_args(hint)[0], by_default) if is_wrapped else by_default


def _struct_defaults(info: msgspec.structs.FieldInfo) -> list[Any]:
    return [MISSING if each is msgspec.NODEFAULT else each for each in (info.default, info.default_factory)]


def _dataclass_hooks(cls: Any, hints: dict[str, Any]) -> list[Callable[[Any], Any]]:
    """An InitVar is not stored, so `__post_init__` gets its default, and is not run if there is none."""
    given = [
        info.default
        for name, info in cls.__dataclass_fields__.items()
        if hints.get(name) is InitVar or isinstance(hints.get(name), InitVar)
    ]
    has_hook = hasattr(cls, "__post_init__") and all(default is not MISSING for default in given)
    return [lambda made: made.__post_init__(*given)] if has_hook else []


def _attrs_field(info: Any, converter: Converter) -> Field:
    def default(made: Any) -> Any:
        value = info.default
        if hasattr(value, "takes_self"):  # an attrs.Factory
            value = value.factory(made) if value.takes_self else value.factory()
        if hasattr(convert := info.converter, "takes_self"):  # an attrs.Converter
            others = compress([made, info], [convert.takes_self, convert.takes_field])
            return convert.converter(value, *others)
        return convert(value) if convert else value

    if info.default is sys.modules["attr"].NOTHING:
        return Field(info.name, info.name, converter, is_required=info.init, is_init=info.init)
    constant = msgspec.UNSET if info.converter else info.default
    return Field(info.name, info.name, converter, False, default, info.init, constant)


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
