"""Which unset fields of a model must be written all the same.

An unset field is left out of the JSON, so that it arrives unset. That is right only if its default will give
the same value again, and if no union needs the field to tell its members apart.
"""

import copy
import dataclasses
from collections import deque
from collections.abc import Collection
from functools import lru_cache
from typing import Any, Literal, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from leafwork.jobs.values.annotations import bare, is_alias
from leafwork.jobs.values.classes import is_model
from leafwork.jobs.values.comparison import is_same

_LEAVES = frozenset({str, int, float, bool, type(None)})


def has_constant_default(field: FieldInfo) -> bool:
    """A factory is never called to find this out: `date.today` gives the same twice, and not tomorrow."""
    factory: Any = field.default_factory
    if factory is None or factory in (list, dict, set, frozenset, tuple, deque, str, int, float, bool, bytes):
        return True
    if isinstance(factory, type) and is_model(factory):
        model: Any = factory
        fields = model.__pydantic_fields__.values()
        return not model.__pydantic_custom_init__ and all(map(has_constant_default, fields))
    code = getattr(factory, "__code__", None)  # such as that of `lambda: ["new"]`, which uses no name
    has_code_inside = code and any(hasattr(constant, "co_code") for constant in code.co_consts)
    return bool(code and not (code.co_names or code.co_freevars or code.co_argcount or has_code_inside))


def is_tag(field: FieldInfo) -> bool:
    annotation = field.annotation
    return get_origin(bare(annotation, {}) if is_alias(annotation) else annotation) is Literal


def is_written_though_unset(model: BaseModel, name: str, with_tags: bool) -> bool:
    field = type(model).__pydantic_fields__.get(name)
    if field is None or name not in model.__dict__:
        return False
    if field.is_required() or not has_constant_default(field) or (with_tags and is_tag(field)):
        return True
    value = model.__dict__[name]
    return value is not field.default and not is_same(value, field.get_default(call_default_factory=True))


def with_needed_fields(value: Any, tagged: Collection[type]) -> Any:
    """The value, or a copy in which each such field counts as set. `tagged` has the members of unions."""
    kind: Any = type(value)
    if kind in _LEAVES:
        return value
    if (defaults := _plain_defaults(kind)) is not None:
        fields, given = value.__dict__, value.__pydantic_fields_set__
        needed = [
            name
            for name in fields.keys() - given
            if defaults.get(name, defaults) is not fields[name]
            and is_written_though_unset(value, name, any(_is_instance(value, cls) for cls in tagged))
        ]
        if (changes := _changes(fields, tagged)) or needed:
            value = copy.copy(value)
            value.__dict__.update(changes)
            value.__pydantic_fields_set__.update(needed)
    elif isinstance(value, dict):
        if changes := _changes(value, tagged):
            value = copy.copy(value)
            value.update(changes)
    elif isinstance(value, list | tuple | set | frozenset | deque):
        items = dict(enumerate(value))
        if changes := _changes(items, tagged):
            value = getattr(kind, "_make", kind)((items | changes).values())
    elif dataclasses.is_dataclass(kind):
        fields = {field.name: getattr(value, field.name, None) for field in dataclasses.fields(kind)}
        if changes := _changes(fields, tagged):
            value = copy.copy(value)
            for name, item in changes.items():
                object.__setattr__(value, name, item)
    return value


@lru_cache(maxsize=1024)
def _plain_defaults(cls: Any) -> dict[str, Any] | None:
    """The defaults that never need to be written. None if the class is no model."""
    if not is_model(cls):
        return None
    fields = cls.__pydantic_fields__.items()
    return {name: field.default for name, field in fields if not (field.default_factory or is_tag(field))}


def _is_instance(model: BaseModel, cls: Any) -> bool:
    return isinstance(model, cls.__pydantic_generic_metadata__["origin"] or cls)


def _changes(parts: dict[Any, Any], tagged: Collection[type]) -> dict[Any, Any]:
    if _LEAVES.issuperset(map(type, parts.values())):
        return {}
    return {
        key: changed
        for key, part in parts.items()
        if type(part) not in _LEAVES and (changed := with_needed_fields(part, tagged)) is not part
    }
