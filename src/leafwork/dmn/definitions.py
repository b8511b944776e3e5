"""Compiles a file's `definitions` element into a requirement graph."""

import re
from collections.abc import Callable
from graphlib import CycleError, TopologicalSorter

from leafwork.dmn import boxed
from leafwork.dmn.errors import InvalidModel
from leafwork.dmn.graph import DecisionVertex, InputData, KnowledgeModel, Requirement, Service, Vertex
from leafwork.dmn.items import define_types, result_type
from leafwork.dmn.source import Source, name_of
from leafwork.dmn.xml import Element, child, children, tag_of

_ROOT = re.compile(r"\{https?://www\.omg\.org/spec/DMN/\d{8}/(?:MODEL/?|dmn\.xsd|dmn11\.xsd)\}definitions")
_VERTICES: dict[str, type[Vertex]] = {
    "inputData": InputData,
    "decision": DecisionVertex,
    "businessKnowledgeModel": KnowledgeModel,
    "decisionService": Service,
}


class Definitions:
    """`find` gives the definitions of an imported namespace, or None if no file was given for it."""

    def __init__(self, root: Element, filename: str, find: Callable[[str], "Definitions | None"]) -> None:
        if not _ROOT.fullmatch(str(root.tag)):
            raise InvalidModel(
                filename, [f"it is not DMN: its root is {root.tag!s}. Give a DMN 1.1 to 1.5 file."]
            )
        self.namespace = root.get("namespace", "")
        self.source = Source(root)
        self.vertices: dict[str, Vertex] = {}
        self.imports: dict[str, tuple[str, Definitions]] = {}
        for element in children(root, "import"):
            self._import(element, find)
        define_types(self.source)
        declared = [(element, self._declare(element)) for element in children(root, *_VERTICES)]
        for element, vertex in declared:
            self._define(element, vertex)
        self._check_cycles()
        if self.source.problems:
            raise InvalidModel(filename, self.source.problems)

    def _import(self, element: Element, find: Callable[[str], "Definitions | None"]) -> None:
        namespace, prefix = element.get("namespace", ""), name_of(element)
        if not (imported := find(namespace)):
            self.source.report(
                element, f"no DMN file with the namespace {namespace} was given. Pass it in imports=."
            )
            return
        self.imports[namespace] = prefix, imported
        self.source.include(imported.source, prefix)

    def _declare(self, element: Element) -> Vertex:
        variable = child(element, "variable")
        identifier = element.get("id") or name_of(element)
        name = name_of(element) or identifier
        vertex = _VERTICES[tag_of(element)](identifier, name, name)
        if variable is not None:
            vertex.variable, vertex.type_name = name_of(variable) or name, variable.get("typeRef", "")
        callable_ = isinstance(vertex, KnowledgeModel | Service)
        vertex.conforms = (
            result_type(self.source, variable) if callable_ else self.source.declared_type(variable)
        )
        if self.vertices.setdefault(identifier, vertex) is not vertex:
            self.source.report(element, f"the id '{identifier}' is used twice. Give each element its own.")
        return vertex

    def _define(self, element: Element, vertex: Vertex) -> None:
        for holder in children(element, "informationRequirement", "knowledgeRequirement"):
            required = self._references(holder, "requiredDecision", "requiredInput", "requiredKnowledge")
            # A knowledge model may always call itself, whether or not it says so.
            vertex.requirements += [
                each
                for each in required
                if each.target is not vertex or not isinstance(vertex, KnowledgeModel)
            ]
        visible = [each.target for each in vertex.requirements] + [vertex] * isinstance(
            vertex, KnowledgeModel
        )
        self.source.enter(element, [name for each in visible for name in each.aliases()])
        match vertex:
            case DecisionVertex() if (logic := boxed.logic_of(element)) is not None:
                vertex.logic, vertex.kind = boxed.inside(self.source, element), tag_of(logic)
                vertex.reads = frozenset(self.source.reads)
            case KnowledgeModel() if (logic := child(element, "encapsulatedLogic")) is not None:
                vertex.logic = boxed.function(self.source, logic, vertex.conforms)
            case Service():
                vertex.requirements = self._references(element, "outputDecision")
                inputs = self._references(element, "inputData") + self._references(element, "inputDecision")
                vertex.inputs = [each.target for each in inputs]
                vertex.reads = frozenset(each.variable for each in vertex.inputs)

    def _references(self, holder: Element, *tags: str) -> list[Requirement]:
        found = []
        for element in children(holder, *tags):
            namespace, _, identifier = element.get("href", "").rpartition("#")
            prefix, owner = self.imports.get(namespace, ("", self))
            if identifier in owner.vertices and (owner is not self or namespace in ("", self.namespace)):
                found.append(Requirement(owner.vertices[identifier], prefix))
            else:
                self.source.report(
                    element, f"it requires '{element.get('href')}', which does not exist. Redraw the link."
                )
        return found

    def _check_cycles(self) -> None:
        graph = {vertex: [each.target for each in vertex.requirements] for vertex in self.vertices.values()}
        try:
            TopologicalSorter(graph).prepare()
        except CycleError as error:
            cycle = " -> ".join(vertex.name for vertex in error.args[1])
            self.source.problems.append(f"the requirements form a cycle: {cycle}. Remove one of the links.")
