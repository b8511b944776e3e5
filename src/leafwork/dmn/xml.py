"""Reads untrusted XML: no entities, no network, and bounded in size and depth."""

from os import PathLike
from pathlib import Path
from typing import TypeAlias

from lxml import etree

from leafwork.dmn.errors import InvalidModel

Element: TypeAlias = etree._Element

MAX_BYTES = 32 * 2**20


def read_file(path: str | PathLike[str]) -> bytes:
    """Reads only just past the size limit, so that a huge file is refused without being loaded."""
    try:
        with Path(path).open("rb") as stream:
            return stream.read(MAX_BYTES + 1)
    except (OSError, ValueError) as error:
        problem = f"{getattr(error, 'strerror', error)}. Give a file's path, or its bytes."
        raise InvalidModel(str(path)[:200], [problem]) from None


def read_xml(content: bytes, filename: str) -> Element:
    """Gives the root element. libxml2 finds the encoding, and refuses more than 256 levels."""
    if len(content) > MAX_BYTES:
        raise InvalidModel(filename, [f"it is larger than {MAX_BYTES >> 20} MiB. Split the model."])
    parser = etree.XMLParser(resolve_entities=False, no_network=True, remove_comments=True, remove_pis=True)
    try:
        root = etree.fromstring(content, parser)
    except etree.XMLSyntaxError as error:
        problem = f"it is not well-formed XML: {error.msg}. Save it again from the modeler."
        raise InvalidModel(filename, [problem]) from None
    if root.getroottree().docinfo.doctype:
        raise InvalidModel(filename, ["it has a DOCTYPE, which could declare entities. Remove that."])
    return root


def as_text(content: bytes, filename: str) -> str:
    """The file's content as text, whatever its encoding."""
    return etree.tostring(read_xml(content, filename), encoding="unicode")


def tag_of(element: Element) -> str:
    return etree.QName(element).localname


def children(element: Element, *tags: str) -> list[Element]:
    """The children with these tags in the element's own namespace, whatever prefix the file gives it."""
    namespace = etree.QName(element).namespace or ""
    return list(element.iterchildren([f"{{{namespace}}}{tag}" for tag in tags]))


def child(element: Element, *tags: str) -> Element | None:
    return next(iter(children(element, *tags)), None)


def child_text(element: Element | None, tag: str) -> str:
    found = None if element is None else child(element, tag)
    return "" if found is None else (found.text or "").strip()
