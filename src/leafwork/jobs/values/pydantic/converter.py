"""The converter of models, of pydantic's dataclasses, and of whatever has its validators or constraints."""

import copy
from functools import lru_cache
from typing import Annotated, Any, get_args, get_origin

import msgspec
import pydantic
from pydantic import BaseModel, TypeAdapter

from leafwork.jobs.values.base import Converter
from leafwork.jobs.values.classes import is_model, is_pydantic_dataclass, without_numpy
from leafwork.jobs.values.comparison import check_same
from leafwork.jobs.values.pydantic.guards import guard_of
from leafwork.jobs.values.pydantic.reading import Reader, parts_of
from leafwork.jobs.values.pydantic.schemas import Survey
from leafwork.jobs.values.pydantic.unset import has_constant_default, is_tag, with_needed_fields
from leafwork.jobs.values.refusal import Refusal, key_step, mismatch, refusal_of
from leafwork.jobs.values.untyped import Untyped


class Pydantic(Converter):
    is_pydantic = True

    def __init__(self, annotation: Any, ignores_unknown: bool) -> None:
        if tuple(map(int, pydantic.VERSION.split(".")[:2])) < (2, 12):
            raise TypeError(f"it needs pydantic 2.12 or later, and {pydantic.VERSION} is installed")
        inner = get_args(annotation)[0] if get_origin(annotation) is Annotated else annotation
        cls = get_origin(inner) or inner
        is_record = isinstance(cls, type) and (is_model(cls) or is_pydantic_dataclass(cls))
        self._adapter = _adapter(annotation, is_record)
        self._survey = survey = Survey(self._adapter.core_schema)
        self._tagged = survey.union_members
        self.name = inner.__name__ if isinstance(inner, type) else str(inner)
        self.build = Reader(self._adapter, survey, ignores_unknown).read
        if is_record:
            self.classes = (cls,)
        if is_record and is_model(cls) and not cls.__pydantic_root_model__:
            self.kinds = (
                frozenset({"object"}) if not cls.__pydantic_decorators__.model_serializers else self.kinds
            )
            self.keys = frozenset(
                (field.serialization_alias if survey.reads_its_aliases else None) or name
                for name, field in cls.__pydantic_fields__.items()
            )
            self.guard = guard_of(survey) if annotation is cls else None

    def holds(self, value: Any) -> bool:
        if self.classes:
            generic = getattr(self.classes[0], "__pydantic_generic_metadata__", {})
            return isinstance(value, generic.get("origin") or self.classes)
        try:
            self.dump(value)
        except Refusal:
            return False
        return True

    def as_member(self) -> Converter:
        member, models = copy.copy(self), self._survey.outermost_models
        member._tagged = self._tagged | models
        if any(is_tag(field) and not field.is_required() for field in _fields_of(models)):
            member.guard = None
        return member

    def dump(self, value: Any) -> Any:
        if self.classes and not self.holds(value):
            raise mismatch(self.name, value)
        try:
            data = self._adapter.serializer.to_json(
                with_needed_fields(value, self._tagged),
                by_alias=self._survey.reads_its_aliases,
                exclude_unset=True,
                round_trip=True,
                warnings=False,
                fallback=_stand_in,
            )
        except Exception as error:
            raise _located(value) or refusal_of(error) from error
        try:
            arrived = self.decode(data)
        except Refusal as refusal:
            refusal.way_out = refusal.way_out or "Pass a value that its type accepts from its own JSON."
            raise _located(value) or refusal from None
        check_same(value, arrived)
        return msgspec.Raw(data)


def _adapter(annotation: Any, is_record: bool) -> TypeAdapter[Any]:
    # Outside a model, bytes are base64 as they are without pydantic.
    base64 = pydantic.ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")
    try:
        adapter = TypeAdapter(annotation, config=None if is_record else base64)
    except pydantic.PydanticUserError as error:
        if error.code != "type-adapter-config-unused":
            raise TypeError(error.message) from None
        adapter = TypeAdapter(annotation)
    adapter.rebuild()  # raises NameError for a name that is not defined
    return adapter


def _stand_in(value: Any) -> Any:
    """For a value that pydantic cannot write. Reading the empty dict back tells where that is."""
    return {} if (plain := without_numpy(value)) is value else plain


def _located(value: Any) -> Refusal | None:
    """Finds a number, text or bytes that JSON cannot hold, whose place pydantic's errors do not give."""
    try:
        if isinstance(value, float | str):
            Untyped().dump(float(value) if isinstance(value, float) else str.__str__(value))
        elif isinstance(value, bytes):
            value.decode()
    except Refusal as refusal:
        return refusal
    except UnicodeError:
        return Refusal(
            "its model cannot write these bytes", 'Set its `ser_json_bytes` and `val_json_bytes` to "base64".'
        )
    for key, part in parts_of(value).items():
        if found := _located(part):
            return found.at(key_step(key))
    return None


def _fields_of(models: set[Any]) -> list[Any]:
    return [field for model in models for field in model.__pydantic_fields__.values()]


@lru_cache(maxsize=1024)
def _has_changing_default(cls: type[BaseModel]) -> bool:
    return not all(map(has_constant_default, _fields_of(Survey(cls.__pydantic_core_schema__).models)))


def write_guarded(model: BaseModel) -> msgspec.Raw:
    """Writes a model that has passed its guard."""
    if _has_changing_default(type(model)):
        model = with_needed_fields(model, ())
    return msgspec.Raw(model.__pydantic_serializer__.to_json(model, by_alias=True, exclude_unset=True))
