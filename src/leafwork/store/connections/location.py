"""The database's address, from what an app was given or from the environment."""

import os
from pathlib import Path

from leafwork.errors import ConfigurationError
from leafwork.store.connections import urls

_EMBEDDED = "embedded:"


def embedded_folder(url: str) -> Path | None:
    if url == _EMBEDDED:
        raise ConfigurationError("'embedded:' needs a folder, as in 'embedded:.leafwork'.")
    return Path(url.removeprefix(_EMBEDDED)) if url.startswith(_EMBEDDED) else None


def normalized(address: object) -> str:
    """The address as libpq takes it. An embedded folder's path is made absolute, in case of a chdir."""
    if hasattr(address, "render_as_string"):  # SQLAlchemy's URL, whose str() hides the password
        return urls.for_libpq(address.render_as_string(hide_password=False), plus_is_space=True)
    if hasattr(address, "get_secret_value"):  # pydantic's secrets, likewise
        return normalized(address.get_secret_value())
    url = str(address).strip()
    if not isinstance(address, str) and not urls.is_postgres_url(url):
        raise ConfigurationError(
            f"the database's address is a {type(address).__name__}, which is no PostgreSQL URL. Give a URL "
            "such as engine.url, a libpq string, or 'embedded:PATH' for a private server in a folder."
        )
    if folder := embedded_folder(url):
        return _EMBEDDED + str(folder.expanduser().absolute())
    return urls.for_libpq(url)


def from_environment() -> str:
    if url := os.environ.get("LEAFWORK_DATABASE_URL"):
        return normalized(url)
    if urls.is_postgres_url(url := os.environ.get("DATABASE_URL", "").strip()):
        return normalized(url)
    raise ConfigurationError(
        "no database is named. Pass one to App(...) or as --database-url, or set LEAFWORK_DATABASE_URL or a "
        "PostgreSQL DATABASE_URL. Use postgresql://... for a server, or embedded:PATH for a private one."
    )
