"""`leafwork demo`."""

import logging
import sys
import sysconfig
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote, unquote

from leafwork.app import App
from leafwork.cli.output import print_json, print_stderr, print_table, printable
from leafwork.cli.serve import require_extra, serve_app
from leafwork.errors import ConfigurationError

if TYPE_CHECKING:
    from leafwork.cli.folder_count import Count


def demo(folder: Path | None = None, /, *, json: bool = False, serve: bool = False, port: int = 0) -> None:
    """Count a folder's files, lines and bytes as a tree of jobs, on a throwaway server.

    Parameters
    ----------
    folder
        By default, Python's standard library.
    json
        Print only the totals, as JSON.
    serve
        Watch the tree in the dashboard instead, until Ctrl-C.
    port
        The dashboard's port. By default a free one.
    """
    from leafwork.cli.folder_count import app, scan_folder, seen

    folder = (folder or Path(sysconfig.get_path("stdlib"))).resolve()
    if not folder.is_dir():
        raise ConfigurationError(f"{folder} is not a folder.")
    if serve:
        require_extra()
    logging.getLogger("leafwork").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory(prefix="leafwork-demo-") as name, app:
        scratch = Path(name).resolve()
        scratch.chmod(0o711)  # for root, the server may have to run as another user
        app.configure(f"embedded:{scratch / 'server'}")
        handle = app.enqueue(scan_folder.job(quote(bytes(folder)), skip=quote(bytes(scratch))))
        if serve:
            _watch(app, handle.id, port)
            return
        started = time.perf_counter()
        with _progress(seen):
            app.work(drain=True)
        seconds = time.perf_counter() - started
        count, jobs = handle.result(), sum(handle.status().counts.values())

    for problem in count.problems:
        print_stderr(problem)
    if count.unreadable > len(count.problems):
        print_stderr(f"... and {count.unreadable - len(count.problems):,} more.")
    if json:
        print_json({"files": count.files, "lines": count.lines, "bytes": count.size})
    else:
        _show(folder, count)
        print(f"\nThat was one tree of {jobs:,} jobs, run in {seconds:.1f} seconds.")


def _watch(app: App, root: int, port: int) -> None:
    import webbrowser

    worker = app.worker(grace=0)
    working = threading.Thread(target=worker.run)

    def begin(link: str) -> None:
        print("Press Ctrl-C to stop.", flush=True)
        if sys.stdout.isatty():
            threading.Thread(target=webbrowser.open, args=(link,), daemon=True).start()

    working.start()
    try:
        serve_app(app, "127.0.0.1", port, page=f"jobs/{root}", started=begin)
    finally:
        worker.stop()
        working.join()


@contextmanager
def _progress(seen: Mapping[str, int]) -> Iterator[None]:
    from rich.console import Console, RenderableType
    from rich.live import Live
    from rich.progress_bar import ProgressBar
    from rich.table import Table

    def line() -> RenderableType:
        grid = Table.grid(padding=1)
        text = f"{seen['done']:,} of {seen['found']:,} files found in {seen['folders']:,} folders"
        grid.add_row(ProgressBar(seen["found"] or None, seen["done"], width=30), text)
        return grid

    with Live(console=Console(stderr=True), get_renderable=line, refresh_per_second=10, transient=True):
        yield


def _show(folder: Path, count: "Count") -> None:
    print(printable(folder))
    print(f"{count.files:,} files, {count.lines:,} lines, {count.size:,} bytes")
    if count.largest:
        print()
        print_table(
            ["Largest folders", ">Files", ">Lines", ">Bytes"],
            [
                (
                    Path(unquote(c.folder or "", errors="surrogateescape")).name,
                    f"{c.files:,}",
                    f"{c.lines:,}",
                    f"{c.size:,}",
                )
                for c in count.largest
            ],
        )
