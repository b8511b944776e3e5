"""The options that commands share: how to find the database, and whether to print JSON."""

import importlib
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from leafwork.app import App
from leafwork.errors import ConfigurationError

Json = Annotated[bool, Parameter(help="Print JSON.")]


def load_app(reference: str) -> App:
    """Imports `module:name` from the working folder. An error inside the module keeps its traceback."""
    module_name, _, attribute = reference.partition(":")
    if module_name.endswith(".py") or not all(part.isidentifier() for part in module_name.split(".")):
        raise ConfigurationError(f"name the app as module:name, such as shop.jobs:app, not {reference!r}.")
    sys.path.insert(0, str(Path.cwd()))
    try:
        module = importlib.import_module(module_name)
    except ModuleNotFoundError as error:
        if not f"{module_name}.".startswith(f"{error.name}."):
            raise
        raise ConfigurationError(f"there is no module {module_name!r} here or on Python's path.") from None
    app = getattr(module, attribute or "app", None)
    if not isinstance(app, App):
        apps = [f"{module_name}:{name}" for name, value in vars(module).items() if isinstance(value, App)]
        hint = f"Did you mean {apps[0]}?" if apps else "The module has none."
        raise ConfigurationError(f"{reference} is not a leafwork.App. {hint}")
    return app


@Parameter(name="*", group="Database")
@dataclass(frozen=True, kw_only=True)
class Location:
    database_url: str | None = None
    """postgresql://... or embedded:PATH. By default the app's, LEAFWORK_DATABASE_URL or DATABASE_URL."""
    schema: str | None = None
    """The schema's name. By default the app's, or leafwork."""

    def apply(self, app: App) -> App:
        app.configure(self.database_url, self.schema)
        return app


@Parameter(name="*", group="Database")
@dataclass(frozen=True, kw_only=True)
class Target(Location):
    app: str | None = None
    """An app whose database to use, as module:name."""

    def open(self) -> App:
        return self.apply(load_app(self.app) if self.app else App())


ENVIRONMENT = Target()
