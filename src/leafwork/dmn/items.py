"""Item definitions, compiled to FEEL types."""

from functools import partial

from leafwork.dmn.source import Source, name_of
from leafwork.dmn.xml import Element, child, child_text, children
from leafwork.feel import types
from leafwork.feel.types import Type
from leafwork.feel.values import Value


def define_types(source: Source) -> None:
    definitions = {name_of(item): item for item in children(source.root, "itemDefinition")}
    # A type may refer to itself or to a later type, so each starts as a placeholder that looks it up on use.
    for table in source.types, source.shapes:
        table.update({name: partial(_look_up, table, name) for name in definitions})
    for name, item in definitions.items():
        source.types[name], source.shapes[name] = _define(source, item)


def result_type(source: Source, variable: Element | None) -> Type:
    """A function's result type. Its variable may declare either a function item or the result type itself."""
    for item in children(source.root, "itemDefinition"):
        signature = child(item, "functionItem")
        if signature is not None and variable is not None and name_of(item) == variable.get("typeRef"):
            return source.type(signature, signature.get("outputTypeRef"))
    declared = source.declared_type(variable)
    return types.anything if declared is types.TYPES["function"] else declared


def _look_up(table: dict[str, Type], name: str, value: Value) -> bool:
    return table[name](value)


def _define(source: Source, item: Element) -> tuple[Type, Type]:
    """Returns two forms of the type: one that checks its allowed values, and one that does not."""
    if components := {name_of(part): _define(source, part) for part in children(item, "itemComponent")}:
        full = types.context_of({name: pair[0] for name, pair in components.items()})
        shape = types.context_of({name: pair[1] for name, pair in components.items()})
    elif children(item, "functionItem"):
        full = shape = types.TYPES["function"]
    else:
        reference = child_text(item, "typeRef") or item.get("typeRef", "")
        full = source.type(item, reference)
        shape = source.shapes.get(reference, full)
    full = _restricted(source, full, child(item, "allowedValues"))
    if item.get("isCollection") in ("true", "1"):
        full, shape = types.list_of(full), types.list_of(shape)
    return _restricted(source, full, child(item, "typeConstraint")), shape


def _restricted(source: Source, conforms: Type, constraint: Element | None) -> Type:
    if constraint is None:
        return conforms
    allowed = source.unary_tests(constraint)
    return lambda value: value is None or (conforms(value) and allowed(value, {}) is True)
