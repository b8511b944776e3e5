"""Which database is meant."""

import os
import re
from pathlib import Path

from leafwork.errors import ConfigurationError

_EMBEDDED = "embedded:"

_POSTGRES_SCHEME = re.compile(r"^(postgres|postgresql|postgis)(\+\w+)?://")


def embedded_folder(url: str) -> Path | None:
    if url == _EMBEDDED:
        raise ConfigurationError("'embedded:' needs a folder, as in 'embedded:.leafwork'.")
    return Path(url.removeprefix(_EMBEDDED)) if url.startswith(_EMBEDDED) else None


def anchored(url: str) -> str:
    """The same location, wherever the process goes from here."""
    if folder := embedded_folder(url):
        return _EMBEDDED + str(folder.expanduser().absolute())
    # SQLAlchemy and Django put a driver's name in the scheme, which libpq does not know.
    return _POSTGRES_SCHEME.sub("postgresql://", url)


def from_environment() -> str:
    if url := os.environ.get("LEAFWORK_DATABASE_URL"):
        return anchored(url)
    if _POSTGRES_SCHEME.match(url := os.environ.get("DATABASE_URL", "")):
        return anchored(url)
    raise ConfigurationError(
        "no database is named. Pass one to App(...) or as --database-url, or set LEAFWORK_DATABASE_URL or a "
        "PostgreSQL DATABASE_URL. Use postgresql://... for a server, or embedded:PATH for a private one."
    )
