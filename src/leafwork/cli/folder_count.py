"""The demo's app: counts a folder as a tree that grows one folder at a time.

Paths are percent-encoded, since a file's name need not be valid text.
"""

import os
from collections import Counter
from dataclasses import dataclass, field
from hashlib import sha256
from urllib.parse import quote, unquote, unquote_to_bytes

from leafwork.app import App
from leafwork.errors import Permanent
from leafwork.jobs.bounds import MAX_NAME_LENGTH
from leafwork.jobs.results import Results
from leafwork.jobs.trees import Tree

MAX_LISTED = 100

app = App(schema="demo")
seen = Counter[str]()  # only for the progress line


@dataclass
class Count:
    files: int = 0
    lines: int = 0
    size: int = 0
    folder: str | None = None
    unreadable: int = 0
    problems: list[str] = field(default_factory=list)
    largest: "list[Count]" = field(default_factory=list)


def _unreadable(path: str, error: OSError) -> Permanent:
    return Permanent(f"cannot read {unquote(path, errors='backslashreplace')}: {error.strerror}")


def _name(path: str) -> str:
    """A child's name is limited in length, and must differ from its siblings'."""
    name = path.rpartition("/")[2]
    return name if len(name) <= MAX_NAME_LENGTH else f"{name[:100]}/{sha256(name.encode()).hexdigest()}"


@app.task("count-file")
def count_file(path: str) -> Count:
    count = Count(files=1)
    seen["done"] += 1
    try:
        with open(unquote_to_bytes(path), "rb", buffering=0) as file:  # noqa: PTH123
            while chunk := file.read(1 << 18):
                count.lines += chunk.count(b"\n")
                count.size += len(chunk)
    except OSError as error:
        raise _unreadable(path, error) from None
    return count


@app.task("scan-folder")
def scan_folder(path: str, skip: str) -> Tree[Count]:
    try:
        entries = {quote(entry.path): entry for entry in os.scandir(unquote_to_bytes(path))}
        files = {_name(p): count_file.job(p) for p, e in entries.items() if e.is_file(follow_symlinks=False)}
        folders = [p for p, e in entries.items() if e.is_dir(follow_symlinks=False) and p != skip]
    except OSError as error:
        raise _unreadable(path, error) from None
    seen.update(found=len(files), folders=1)
    return add_up.job(path) << {**{_name(p): scan_folder.job(p, skip) for p in folders}, **files}


@app.finalizer("add-up")
def add_up(children: Results[Count], folder: str) -> Count:
    counts = children.successes()
    problems = [(child.error or "").removeprefix("Permanent: ") for child in children.errors()]
    folders = [Count(c.files, c.lines, c.size, c.folder) for c in counts if c.folder]
    return Count(
        files=sum(c.files for c in counts),
        lines=sum(c.lines for c in counts),
        size=sum(c.size for c in counts),
        folder=folder,
        unreadable=len(problems) + sum(c.unreadable for c in counts),
        problems=[*problems, *(problem for c in counts for problem in c.problems)][:MAX_LISTED],
        largest=sorted(folders, key=lambda c: -c.size)[:10],
    )
