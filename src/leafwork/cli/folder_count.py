"""The demo's app: counts a folder as a tree that grows one folder at a time.

Paths are bytes, since a file's name need not be valid text.
"""

import os
from collections import Counter
from dataclasses import dataclass, field

from leafwork.app import App
from leafwork.errors import Permanent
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
    folder: bytes | None = None
    unreadable: int = 0
    problems: list[str] = field(default_factory=list)
    largest: "list[Count]" = field(default_factory=list)


def _unreadable(path: bytes, error: OSError) -> Permanent:
    return Permanent(f"cannot read {path.decode(errors='backslashreplace')}: {error.strerror}")


@app.task("count-file")
def count_file(path: bytes) -> Count:
    count = Count(files=1)
    seen["done"] += 1
    try:
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123
            while chunk := file.read(1 << 18):
                count.lines += chunk.count(b"\n")
                count.size += len(chunk)
    except OSError as error:
        raise _unreadable(path, error) from None
    return count


@app.task("scan-folder")
def scan_folder(path: bytes, skip: bytes) -> Tree[Count]:
    try:
        entries = list(os.scandir(path))
        files = [count_file.job(e.path) for e in entries if e.is_file(follow_symlinks=False)]
        folders = [e.path for e in entries if e.is_dir(follow_symlinks=False) and e.path != skip]
    except OSError as error:
        raise _unreadable(path, error) from None
    seen.update(found=len(files), folders=1)
    return add_up.job(path) << [*files, *(scan_folder.job(folder, skip) for folder in folders)]


@app.finalizer("add-up")
def add_up(children: Results[Count], folder: bytes) -> Count:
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
