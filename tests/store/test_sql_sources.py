"""Rules that the store's SQL files keep as text."""

import re
from pathlib import Path

import leafwork.store

STORE = Path(leafwork.store.__file__).parent
JOB_CORE = ["schema", "admission", "jobs", "actions", "workers", "enqueue", "job_types", "schedules", "waits"]

FUNCTION = re.compile(r"^((?:--.*\n)*)create (?:or replace )?function (\w+)", re.MULTILINE)
PURPOSE_AND_LOCKS = re.compile(r"(--.*\n)+-- Locks: .+\n(-- .+\n)?")  # the locks may run on to a second line
# PostgreSQL's own `anyelement` and `json_array_elements` are not BPMN's elements.
BPMN_WORD = re.compile(r"bpmn|instance|incident|user[ _]?task|(?<!any)(?<!array_)element", re.IGNORECASE)


def test_every_function_says_what_it_is_for_and_ends_with_its_locks():
    comments = [
        (f"{path.relative_to(STORE)}: {name}", comment)
        for path in STORE.glob("*/*.sql")
        if path.parent.name != "migrations"
        for comment, name in FUNCTION.findall(path.read_text("utf-8"))
    ]
    assert comments
    assert [name for name, text in comments if not PURPOSE_AND_LOCKS.fullmatch(text)] == []


def test_the_job_core_does_not_mention_bpmn():
    mentions = {
        folder: [
            f"{path.name}: {line}"
            for path in (STORE / folder).iterdir()
            if path.suffix == ".sql"
            for line in path.read_text("utf-8").splitlines()
            if BPMN_WORD.search(line)
        ]
        for folder in JOB_CORE
    }
    assert mentions == {folder: [] for folder in JOB_CORE}
