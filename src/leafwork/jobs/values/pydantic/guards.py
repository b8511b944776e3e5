"""Guards for the models that run no code of their own, so that their values need not be read back.

Only what is listed here is known to lose nothing. Any other schema, key or setting leaves a model unguarded.
"""

from datetime import date, datetime
from decimal import Decimal
from typing import Any
from uuid import UUID

from leafwork.jobs.values.pydantic.schemas import Schema, Survey
from leafwork.jobs.values.pydantic.unset import is_always_written
from leafwork.jobs.values.scalars import SCALARS
from leafwork.jobs.values.source import applied, compiled, for_all, ref, type_is

_SCALAR_TYPES: dict[str, type] = {
    "none": type(None),
    "bool": bool,
    "int": int,
    "float": float,
    "str": str,
    "date": date,
    "datetime": datetime,
    "uuid": UUID,
    "decimal": Decimal,
}
_BOUNDS = {
    "gt": "$ > %s",
    "ge": "$ >= %s",
    "lt": "$ < %s",
    "le": "$ <= %s",
    "min_length": "len($) >= %s",
    "max_length": "len($) <= %s",
}
_HARMLESS_KEYS = {
    *("type", "ref", "metadata", "strict", "frozen", "microseconds_precision", *_BOUNDS),
    *("schema", "definitions", "schema_ref", "items_schema", "keys_schema", "values_schema"),
    *("expected", "cls", "members", "sub_type", "config", "generic_origin", "fields", "model_name"),
    *("validation_alias", "serialization_alias", "default", "default_factory"),
}
_HARMLESS_SETTINGS = {
    *("title", "strict", "from_attributes", "hide_input_in_errors", "loc_by_alias"),
    *("validate_by_name", "validate_by_alias", "serialize_by_alias", "extra_fields_behavior"),
}


class _Unguarded(Exception):
    pass


def guard_of(survey: Survey) -> str | None:
    try:
        _require(all(key in _HARMLESS_KEYS or not node[key] for node in survey.nodes for key in node))
        return _Guards(survey).of(survey.root)
    except _Unguarded:
        return None


def _require(condition: object) -> None:
    if not condition:
        raise _Unguarded


class _Guards:
    def __init__(self, survey: Survey) -> None:
        self._definitions = survey.definitions
        self._models: dict[type, str | None] = {}

    def of(self, schema: Schema) -> str:
        bounds = [test % ref(schema[key]) for key, test in _BOUNDS.items() if schema.get(key) is not None]
        guard = self._of_type(schema)
        return " and ".join([f"({guard})", *bounds]) if bounds else guard

    def _of_type(self, schema: Schema) -> str:
        match schema["type"]:
            case "definitions":
                return self.of(schema["schema"])
            case "definition-ref":
                return self.of(self._definitions[schema["schema_ref"]])
            case "nullable":
                return f"$ is None or ({self.of(schema['schema'])})"
            case "list":
                return f"{type_is(list)} and {for_all(self.of(schema['items_schema']))}"
            case "dict":
                _require(schema["keys_schema"]["type"] == "str")
                keys, items = self.of(schema["keys_schema"]), self.of(schema["values_schema"])
                return f"{type_is(dict)} and {for_all(keys)} and {for_all(items, '$.values()')}"
            case "literal":
                _require(all(type(choice) is str for choice in schema["expected"]))
                return f"{type_is(str)} and $ in {ref(frozenset(schema['expected']))}"
            case "enum":
                _require({type(member.value) for member in schema["members"]} in ({str}, {int}))
                return f"{type_is(schema['cls'])} and $ in {ref(frozenset(schema['members']))}"
            case "model":
                return self._of_model(schema)
        return _of_scalar(schema)

    def _of_model(self, schema: Schema) -> str:
        cls = schema["cls"]
        if cls not in self._models:
            self._models[cls] = None  # one that contains itself has no bound on its depth
            self._models[cls] = f"{ref(compiled(*self._model_lines(schema)))}($)"
        _require(self._models[cls])
        return str(self._models[cls])

    def _model_lines(self, schema: Schema) -> list[str]:
        cls, settings, inner = schema["cls"], schema.get("config", {}), schema["schema"]
        _require(settings.keys() <= _HARMLESS_SETTINGS and settings.get("extra_fields_behavior") != "allow")
        _require(inner["type"] == "model-fields" and not cls.__private_attributes__)
        fields = inner["fields"]
        keys = {name: field.get("serialization_alias", name) for name, field in fields.items()}
        _require(len(set(keys.values())) == len(keys))
        _require(all(key == name or key not in fields for name, key in keys.items()))
        lines = [
            f"if type(value) is not {ref(cls)}: return False",
            "fields, given = value.__dict__, value.__pydantic_fields_set__",
            f"if len(fields) != {len(fields)}: return False",
        ]
        for name, field in fields.items():
            _require(field.get("validation_alias", name) == keys[name])
            guard = self._of_field(field["schema"], cls.__pydantic_fields__[name], ref(name))
            lines += [f"item = fields[{ref(name)}]", f"if not {applied(guard, 'item')}: return False"]
        return [*lines, f"return given <= {ref(frozenset(fields))}"]

    def _of_field(self, schema: Schema, field: Any, name: str) -> str:
        if schema["type"] != "default":
            return f"({self.of(schema)}) and {name} in given"
        guard = self.of(schema["schema"])
        if is_always_written(field):
            return guard  # it is written whether or not it is set
        default = field.get_default(call_default_factory=True)
        if type(default) in (list, dict) and not default:
            return f"({guard}) if {name} in given else {type_is(type(default))} and not $"
        return f"({guard}) if {name} in given else {field.default_factory is None} and $ is {ref(default)}"


def _of_scalar(schema: Schema) -> str:
    _require(schema["type"] in _SCALAR_TYPES and schema.keys() <= _HARMLESS_KEYS)
    cls = _SCALAR_TYPES[schema["type"]]
    if cls is Decimal:
        return f"{type_is(Decimal)} and $.is_finite()"
    if cls is int:  # longer ones are read back, since there is a limit on their digits
        return f"{type_is(int)} and $.bit_length() < 256"
    if cls is datetime:  # pydantic compares an aware one with a bound in ways of its own
        _require(not schema.keys() & _BOUNDS.keys())
    return str(SCALARS[cls].guard)
