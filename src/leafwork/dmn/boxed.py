"""Boxed expressions, compiled to the same closures as the equivalent FEEL expressions."""

from collections.abc import Callable

from leafwork.dmn.errors import DecisionFailed
from leafwork.dmn.source import Source, name_of
from leafwork.dmn.tables import Table
from leafwork.dmn.xml import Element, child, child_text, children, tag_of
from leafwork.feel import nodes
from leafwork.feel.serial import to_literal
from leafwork.feel.types import Type, anything
from leafwork.feel.values import Node, Scope, Value


def logic_of(holder: Element | None) -> Element | None:
    return None if holder is None else child(holder, *_BUILDERS)


def inside(source: Source, holder: Element | None) -> Node:
    """Compiles the one expression that an element holds. An empty box is null."""
    logic = logic_of(holder)
    return nodes.constant(None) if logic is None else _compile(source, logic)


def function(source: Source, element: Element, result: Type = anything) -> Node:
    if (kind := element.get("kind", "FEEL")) != "FEEL":
        source.report(element, f"functions of kind {kind} are not supported. Rewrite it in FEEL.")
    parameters = {name_of(each): source.declared_type(each) for each in children(element, "formalParameter")}
    return nodes.function(parameters, nodes.typed(inside(source, element), result))


def _compile(source: Source, element: Element) -> Node:
    tag = tag_of(element)
    node = _BUILDERS[tag](source, element)
    return node if tag == "functionDefinition" else nodes.typed(node, source.declared_type(element))


def _context(source: Source, element: Element) -> Node:
    entries, result = [], None
    for entry in children(element, "contextEntry"):
        variable, node = child(entry, "variable"), inside(source, entry)
        if variable is None:
            result = node
        else:
            entries.append((name_of(variable), nodes.typed(node, source.declared_type(variable))))
    return nodes.context(entries, result)


def _invocation(source: Source, element: Element) -> Node:
    named, built_in = inside(source, element), source.library.get(child_text(logic_of(element), "text"))
    arguments = {
        name_of(parameter): inside(source, binding)
        for binding in children(element, "binding")
        for parameter in children(binding, "parameter")
    }
    return nodes.named_call(nodes.callee(named, built_in), arguments)


def _items(source: Source, element: Element) -> list[Node]:
    return [_compile(source, item) for item in children(element, *_BUILDERS)]


def _relation(source: Source, element: Element) -> Node:
    columns = [name_of(column) for column in children(element, "column")]

    def record(row: Element) -> Node:
        cells = _items(source, row)
        if len(cells) != len(columns):
            source.report(row, "the row does not have one cell for each column. Add or remove some.")
        return lambda scope: {name: cell(scope) for name, cell in zip(columns, cells, strict=True)}

    return nodes.list_of(list(map(record, children(element, "row"))))


def _condition(source: Source, element: Element, tag: str) -> Node:
    """In a boxed expression, unlike in FEEL, a condition that is not a boolean is an error."""
    node = inside(source, child(element, tag))

    def evaluate(scope: Scope) -> Value:
        value = node(scope)
        if value is not None and type(value) is not bool:
            raise DecisionFailed(
                f"the '{tag}' box on line {element.sourceline} gives {to_literal(value)[:80]}. "
                "Make it give a boolean."
            )
        return value

    return evaluate


def _conditional(source: Source, element: Element) -> Node:
    branches = (inside(source, child(element, tag)) for tag in ("then", "else"))
    return nodes.conditional(_condition(source, element, "if"), *branches)


def _filter(source: Source, element: Element) -> Node:
    return nodes.filtered(inside(source, child(element, "in")), _condition(source, element, "match"))


def _iteration(source: Source, element: Element) -> list[nodes.Iteration]:
    return [(element.get("iteratorVariable", ""), inside(source, child(element, "in")))]


def _for(source: Source, element: Element) -> Node:
    body = inside(source, child(element, "return"))
    return nodes.for_each(_iteration(source, element), body, "partial" in source.reads)


def _quantified(source: Source, element: Element) -> Node:
    condition = _condition(source, element, "satisfies")
    return nodes.quantified(tag_of(element) == "some", _iteration(source, element), condition)


_BUILDERS: dict[str, Callable[[Source, Element], Node]] = {
    "literalExpression": Source.expression,
    "decisionTable": Table,
    "context": _context,
    "invocation": _invocation,
    "functionDefinition": function,
    "list": lambda source, element: nodes.list_of(_items(source, element)),
    "relation": _relation,
    "conditional": _conditional,
    "filter": _filter,
    "for": _for,
    "some": _quantified,
    "every": _quantified,
}
