"""Installs conda-forge's PostgreSQL, with progress on stderr and the cause of a failure on stdout.

It runs as a script, so that rattler's threads and event loop stay out of a caller that may fork or have a
loop of its own.
"""

import asyncio
import os
import sys
from pathlib import Path

import rattler
from rattler.install import InstallerReporter
from rich.console import Console
from rich.progress import BarColumn, DownloadColumn, Progress, SpinnerColumn


class ProgressLine(InstallerReporter):
    """Adds the downloads of all packages up to one bar."""

    def __init__(self, progress: Progress, title: str) -> None:
        self.progress = progress
        self.task = progress.add_task(title, total=None)
        self.received: dict[int, int] = {}

    def on_populate_cache_start(self, operation: int, package_name: str) -> int:
        return operation

    def on_download_start(self, cache_entry: int) -> int:
        return cache_entry

    def on_download_progress(self, download_idx: int, progress: int, total: int | None) -> None:
        self.received[download_idx] = progress
        self.progress.update(self.task, completed=sum(self.received.values()))


async def install(major: str, scratch: Path, final_prefix: Path, line: ProgressLine) -> None:
    records = await rattler.solve(
        ["conda-forge"],
        [f"postgresql {major}.*"],
        gateway=rattler.Gateway(cache_dir=scratch / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    line.progress.update(line.task, total=sum(record.size or 0 for record in records))
    await rattler.install(
        records,
        scratch / "build",
        cache_dir=scratch / "packages",
        alternative_target_prefix=final_prefix,
        reporter=line,
    )


def main(major: str, scratch: str, final_prefix: str) -> int:
    title = f"Downloading PostgreSQL {major} from conda-forge"
    console = Console(stderr=True)
    if not console.is_terminal:
        console.print(f"{title} (once only)")
    columns = (SpinnerColumn(), "{task.description}", BarColumn(), DownloadColumn())
    try:
        with Progress(*columns, console=console, disable=not console.is_terminal) as progress:
            line = ProgressLine(progress, title)  # type: ignore[abstract]  # The other hooks are optional.
            asyncio.run(install(major, Path(scratch), Path(final_prefix), line))
    except KeyboardInterrupt:
        return 130  # The caller has been interrupted too, and reports it.
    except Exception as error:
        print(error, flush=True)
        return 1
    return 0


if __name__ == "__main__":
    # An orderly exit can abort: one of rattler's threads may still call into Python while that shuts down.
    os._exit(main(*sys.argv[1:]))
