"""Reading attributes and extensions, and noting what is wrong with them."""

from lxml import etree

from leafwork import feel
from leafwork.bpmn.model import DefinitionKind, Reference, Source
from leafwork.dmn.xml import Element, tag_of
from leafwork.errors import ConfigurationError
from leafwork.jobs.names import checked_name

BPMN = "http://www.omg.org/spec/BPMN/20100524/MODEL"
ZEEBE = "http://camunda.org/schema/zeebe/1.0"
CAMUNDA_7 = "http://camunda.org/schema/1.0/bpmn"

# The modeler leaves these behind when an element's kind is changed, and Camunda ignores them.
_MISPLACED = ("taskDefinition", "taskHeaders", "formDefinition", "assignmentDefinition", "userTask")


def flag(element: Element, attribute: str, default: bool = False) -> bool:
    value = element.get(attribute)
    return default if value is None else value.strip() in ("true", "1")


def local_id(reference: str | None) -> str:
    """The id in a reference, without the namespace's prefix that it may have."""
    return (reference or "").strip().rpartition(":")[2]


class Reader:
    """One file's shared elements, and all that was found wrong in it so far."""

    def __init__(self, root: Element) -> None:
        self.by_id = {
            id: each for each in root.iter(f"{{{BPMN}}}*", f"{{{ZEEBE}}}*") if (id := each.get("id"))
        }
        self.problems: list[str] = []
        self.warnings: list[str] = []
        self._read: set[Element] = set()

    def refuse(self, element: Element, reason: str) -> None:
        if (problem := f"{_place(element)}: {reason}") not in self.problems:
            self.problems.append(problem)

    def warn(self, element: Element, reason: str) -> None:
        self.warnings.append(f"{_place(element)}: {reason}")

    def extension(self, element: Element, tag: str) -> Element | None:
        found = element.find(f"{{{BPMN}}}extensionElements/{{{ZEEBE}}}{tag}")
        if found is not None:
            self._read.add(found)
        return found

    def refuse_unread_extensions(self, element: Element) -> None:
        """An extension that the compiler has not read is unsupported, and must not be ignored silently."""
        for each in element.iterfind(f"{{{BPMN}}}extensionElements/*"):
            namespace, tag = etree.QName(each).namespace, tag_of(each)
            if each in self._read or tag in ("properties", "userTaskForm"):
                continue
            if namespace == CAMUNDA_7:
                self.warn(element, f"camunda:{tag} belongs to Camunda 7, and has no effect.")
            elif tag in _MISPLACED:
                self.warn(element, f"zeebe:{tag} has no effect on this kind of element.")
            elif namespace == ZEEBE and (len(each) or each.attrib):
                self.refuse(element, f"zeebe:{tag} is not supported here. Remove it.")

    def expression(self, element: Element, text: str | None, what: str) -> feel.Expression | None:
        """An attribute that must be FEEL, if it is there."""
        source = self.source(element, text, what)
        if isinstance(source, str):
            self.refuse(element, f"{what} must be a FEEL expression. Start it with an equals sign.")
            return None
        return source

    def source(self, element: Element, text: str | None, what: str, required: bool = False) -> Source | None:
        if text is None or not text.strip():
            if required:
                self.refuse(element, f"{what} is missing.")
            return None
        if not text.lstrip().startswith("="):
            return text
        try:
            return feel.compile(text.lstrip()[1:])
        except feel.FeelError as error:
            self.refuse(element, f"{what}: {error}")
            return feel.compile("null")

    def name(self, element: Element, text: str | None, what: str) -> Source:
        """A required attribute that is stored as a name."""
        source = self.source(element, text, what, required=True)
        if isinstance(source, str):
            try:
                checked_name(source, what)
            except ConfigurationError as error:
                self.refuse(element, str(error))
        return source or ""

    def variable(self, element: Element, text: str | None, what: str) -> str | None:
        if not text or not text.strip():
            return None
        if not isinstance(self.name(element, text, what), str):
            self.refuse(element, f"{what} must be a variable's name, not an expression.")
        return text.strip()

    def reference(self, extension: Element, kind: DefinitionKind) -> Reference:
        binding, tag = extension.get("bindingType", "latest"), extension.get("versionTag")
        if binding not in ("latest", "deployment", "versionTag"):
            self.refuse(extension, f"the binding must be latest, deployment or versionTag, not {binding!r}.")
        elif binding == "versionTag" and not tag:
            self.refuse(extension, "the binding is versionTag, but no version tag is given.")
        id = self.name(extension, extension.get(f"{kind}Id"), f"the {kind}'s id")
        return Reference(kind, id, binding, tag if binding == "versionTag" else None)


def _place(element: Element) -> str:
    """For an error's message, the nearest element that a modeler shows."""
    for each in element, *element.iterancestors():
        if each.get("id") and not tag_of(each).endswith("EventDefinition"):
            return f"{tag_of(each)} {each.get('id')!r}"
    return f"{tag_of(element)} on line {element.sourceline}"
