"""The manual's pages, as their code blocks, links and anchors."""

import os
import re
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]


@dataclass
class Block:
    language: str
    code: str
    line: int
    excused: bool
    """Whether `<!-- not run: REASON -->` stands before it."""

    @property
    def file(self):
        """The file that the block is, or goes on with, by a first line such as `# shop.py, continued`."""
        named = re.match(r"# ([\w/]+\.(?:py|ini))(, continued)?\n", self.code)
        return named and named[1]

    def commands(self):
        """Each shell command, with the output that is shown for it."""
        if self.language == "console":
            return re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", self.code, re.MULTILINE)
        lines = re.findall(r"^.*<<'END'\n(?:.*\n)*?END$|.+", self.code, re.MULTILINE)
        return [(line, "") for line in lines if self.language == "sh"]


class Page:
    def __init__(self, path):
        self.path, self.name = path, os.path.relpath(path, ROOT)
        self.text = path.read_text()
        self._tokens = MarkdownIt().enable("table").parse(self.text)

    def __str__(self):
        return self.name

    def blocks(self):
        return [
            Block(token.info, token.content, token.map[0] + 1, before.content.startswith("<!-- not run: "))
            for before, token in pairwise(self._tokens)
            if token.type in ("fence", "code_block")
        ]

    def _inline(self):
        return [child for token in self._tokens for child in token.children or []]

    def links(self):
        return [link for token in self._inline() if (link := token.attrGet("href") or token.attrGet("src"))]

    def code_spans(self):
        return [token.content for token in self._inline() if token.type == "code_inline"]

    def anchors(self):
        """As GitHub makes them."""
        titles = [title.content for before, title in pairwise(self._tokens) if before.type == "heading_open"]
        return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


MANUAL = [Page(path) for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]]
EVERY_PAGE = [*MANUAL, *map(Page, sorted([*ROOT.glob("examples/*/README.md"), *ROOT.glob("CHANGELOG.md")]))]
