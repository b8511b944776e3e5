"""One file while it is compiled: its names, its types and the problems found so far."""

import re
from collections.abc import Callable, Iterable
from typing import TypeVar

from leafwork.dmn.xml import Element, child_text, children, tag_of
from leafwork.feel import FeelError, nodes
from leafwork.feel.compiler import Compiler, Test
from leafwork.feel.library import LIBRARY, STANDARD_LIBRARY
from leafwork.feel.scanner import unusual
from leafwork.feel.types import TYPES, Type, anything
from leafwork.feel.values import Node

T = TypeVar("T")

# XML Schema's names, which DMN 1.1 and Camunda Modeler write.
_ALIASES = {
    "integer": "number",
    "long": "number",
    "double": "number",
    "dateTime": "date and time",
    "dayTimeDuration": "days and time duration",
    "yearMonthDuration": "years and months duration",
}
_FIELDS = (
    "{*}itemDefinition",
    ".//{*}itemComponent",
    ".//{*}column",
    ".//{*}output",
    ".//{*}contextEntry/{*}variable",
)
_PREFIX = re.compile(r"^[\w.-]+:(?=\w)")


def name_of(element: Element) -> str:
    """The element's name as FEEL reads it, with each run of white space reduced to one space."""
    return " ".join(element.get("name", "").split())


class Source:
    """`shapes` are types without their allowed values, which `instance of` disregards."""

    def __init__(self, root: Element) -> None:
        self.root = root
        # A few built-in functions differ between Camunda and the standard, so the file's namespaces decide.
        namespaces = [root.get("namespace", ""), *root.nsmap.values()]
        for_camunda = any(namespace.startswith("http://camunda.org/schema/") for namespace in namespaces)
        self.library = LIBRARY if for_camunda else STANDARD_LIBRARY
        self.types = TYPES | {alias: TYPES[name] for alias, name in _ALIASES.items()}
        self.shapes = self.types.copy()
        self.problems: list[str] = []
        self.reads: set[str] = set()
        # Fields may be reached by a path from anywhere. Other names count only where they are in scope.
        self.fields = unusual(name_of(element) for path in _FIELDS for element in root.iterfind(path))
        self.names = self.fields

    def enter(self, element: Element, required: Iterable[str]) -> None:
        """Resets the names in scope, before the logic of one decision or knowledge model is compiled."""
        parameters = map(name_of, element.iter("{*}formalParameter"))
        self.names = self.fields | unusual([*required, *parameters])
        self.reads = set()

    def include(self, imported: "Source", prefix: str) -> None:
        for item in children(imported.root, "itemDefinition"):
            name = name_of(item)
            qualified = f"{prefix}.{name}" if prefix else name
            self.types[qualified], self.shapes[qualified] = imported.types[name], imported.shapes[name]
            self.fields |= unusual([qualified])
        self.names = self.fields = self.fields | imported.fields | unusual([prefix])

    def report(self, element: Element, problem: str) -> None:
        owner = [element, *element.iterancestors()][:-1] or [element]
        label = name_of(owner[-1]) or owner[-1].get("id", "")
        self.problems.append(f"line {element.sourceline}, {tag_of(owner[-1])} '{label}': {problem}")

    def type_name(self, reference: str | None) -> str:
        name = " ".join((reference or "").split())
        return name if name in self.types else _PREFIX.sub("", name)

    def type(self, element: Element, reference: str | None) -> Type:
        name = self.type_name(reference)
        if not name or name in self.types:
            return self.types.get(name, anything)
        try:
            return Compiler(name, self.names, self.types).type()
        except FeelError:
            self.report(element, f"there is no type '{name}'. Use one of FEEL's, or add an itemDefinition.")
            return anything

    def declared_type(self, element: Element | None) -> Type:
        return anything if element is None else self.type(element, element.get("typeRef"))

    def expression(self, element: Element | None) -> Node:
        if element is None or not child_text(element, "text"):
            return nodes.constant(None)
        return self._compile(element, Compiler.expression) or nodes.constant(None)

    def unary_tests(self, element: Element) -> Test:
        return self._compile(element, Compiler.unary_tests) or (lambda value, scope: None)

    def each_test(self, element: Element | None) -> list[Test]:
        if element is None or not child_text(element, "text"):
            return []
        return self._compile(element, Compiler.each_test) or []

    def _compile(self, element: Element, build: Callable[[Compiler], T]) -> T | None:
        language = element.get("expressionLanguage") or self.root.get("expressionLanguage") or "FEEL"
        if "feel" not in language.lower():
            self.report(element, f"the expression language {language} is not supported. Rewrite it in FEEL.")
            return None
        compiler = Compiler(child_text(element, "text"), self.names, self.shapes, self.library)
        try:
            compiled = build(compiler)
        except FeelError as error:
            self.report(element, str(error))
            return None
        self.reads |= compiler.reads
        return compiled
