"""Every code block of the manual runs, and gives what the page shows."""

from contextlib import contextmanager, nullcontext

import pytest
from docs.pages import MANUAL, ROOT, Page
from docs.reader import Reader

from docs import surroundings
from leafwork import App


@pytest.fixture
def follow(leafwork_app, new_folder, monkeypatch, spawn, wait_until):
    """Follows a page on a migrated database of its own, in a folder that stands in for the clone."""
    new_folder.mkdir()
    for name in ("examples", "tests"):
        (new_folder / name).symlink_to(ROOT / name)
    monkeypatch.chdir(new_folder)
    monkeypatch.setenv("LEAFWORK_DATABASE_URL", leafwork_app.dsn)

    def follow(page):
        reader = Reader(page, new_folder, leafwork_app.dsn, spawn, wait_until)
        around = getattr(surroundings, page.path.stem.replace("-", "_"), None)
        try:
            with contextmanager(around)(reader) if around else nullcontext():
                for block in page.blocks():
                    if not block.excused:
                        reader.follow(block)
            reader.finish()
            assert leafwork_app.jobs(state="dead").list() == []
        finally:
            for value in reader.names.values():
                if isinstance(value, App):
                    value.close()

    return follow


@pytest.mark.parametrize("page", [page for page in MANUAL if page.blocks()], ids=str)
def test_a_page_can_be_followed(follow, page):
    follow(page)


@pytest.mark.parametrize(
    ("block", "complaint"),
    [
        ("python\nprint(1 + 1)  # 3", "printed 2"),
        ("python\n# unused.py\nx = 1", "no command ran"),
        ("sql\nselect 2\n--> 3", "'2'"),
        ("console\n$ echo 2\n3", "echo 2"),
        ("sh\nfalse", "false"),
        ("ruby\nputs 1", "not run"),
    ],
)
def test_a_wrong_page_is_noticed(follow, new_folder, block, complaint):
    (path := new_folder / "wrong.md").write_text(f"# Wrong\n\n```{block}\n```\n")
    with pytest.raises(AssertionError, match=complaint):
        follow(Page(path))
