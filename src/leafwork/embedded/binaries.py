"""Finding PostgreSQL's programs."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

from leafwork.embedded.download import downloaded_binaries
from leafwork.errors import EmbeddedServerError

# A data folder opens only under the major version that made it. Dropping one here would strand users' data.
_MAJORS = range(14, 19)
_SUPPORTED = f"{_MAJORS[0]} to {_MAJORS[-1]}"
_VARIABLE = "LEAFWORK_POSTGRES_BIN"

# Packages that keep the server off PATH: Debian, RHEL, Homebrew (Arm and Intel) and Postgres.app.
_USUAL_PLACES = (
    "/usr/lib/postgresql/{}/bin",
    "/usr/pgsql-{}/bin",
    "/opt/homebrew/opt/postgresql@{}/bin",
    "/usr/local/opt/postgresql@{}/bin",
    "/Applications/Postgres.app/Contents/Versions/{}/bin",
)


def find_binaries(major: int | None = None) -> Path:
    """The folder with `postgres` and `initdb`, of version `major` if one is given.

    It is LEAFWORK_POSTGRES_BIN if that is set, else an installed server, else conda-forge's build.
    """
    if major is not None and major not in _MAJORS:
        raise EmbeddedServerError(f"Leafwork does not run on PostgreSQL {major}. Use one of {_SUPPORTED}.")
    wanted = list(reversed(_MAJORS)) if major is None else [major]
    if chosen := os.environ.get(_VARIABLE):
        folder = Path(chosen).expanduser().absolute()
        found = _major_in(folder)
        if found in wanted:
            return folder
        holds = f"PostgreSQL {found}" if found else "no working 'postgres' and 'initdb'"
        raise EmbeddedServerError(
            f"{_VARIABLE} names {folder}, which holds {holds}. "
            f"Point it at the bin folder of a PostgreSQL {major or _SUPPORTED} server, or unset it."
        )
    for folder in _installed(wanted):
        if _major_in(folder) in wanted:
            return folder
    return downloaded_binaries(wanted[0])


def _installed(majors: list[int]) -> Iterator[Path]:
    for entry in os.get_exec_path():
        if postgres := shutil.which("postgres", path=entry):
            yield Path(postgres).resolve().parent
    if bindir := _output_of("pg_config", "--bindir"):
        yield Path(bindir)
    for major in majors:
        yield from (Path(place.format(major)) for place in _USUAL_PLACES)


def _major_in(folder: Path) -> int | None:
    """None unless the folder holds a server that runs: client packages use the same folders."""
    if not os.access(folder / "initdb", os.X_OK):
        return None
    version = re.search(r"\(PostgreSQL\) (\d+)", _output_of(folder / "postgres", "--version"))
    return int(version[1]) if version else None


def _output_of(*command: str | Path) -> str:
    try:
        return os.fsdecode(subprocess.run(command, capture_output=True, check=True).stdout).strip()
    except (OSError, subprocess.CalledProcessError):
        return ""
