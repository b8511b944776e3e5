"""The pytest plugin: one throwaway server for the run, and an empty, migrated database for each test."""

import itertools
import pkgutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path

import pytest

from leafwork.app import App, client_of

_TEMPLATE = "leafwork_template"
_numbers = itertools.count(1)


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addini("leafwork_app", "The app that the fixture leafwork_app gives, as module:name.")


@pytest.fixture(scope="session")
def leafwork_server() -> Iterator[str]:
    """The address of an embedded PostgreSQL that lasts for the run."""
    from leafwork.embedded import EmbeddedServer

    with tempfile.TemporaryDirectory(prefix="leafwork-") as folder:
        Path(folder).chmod(0o711)  # for root, the server may have to run as another user
        with EmbeddedServer(Path(folder) / "server") as dsn:
            yield dsn


@pytest.fixture(scope="session")
def _leafwork_template(leafwork_server: str) -> None:
    from leafwork.store.connections.scratch import create_database

    with App(create_database(leafwork_server, _TEMPLATE)) as app:
        app.migrate()


@pytest.fixture
def leafwork_use(leafwork_server: str, _leafwork_template: None) -> Iterator[Callable[[App], App]]:
    """A function that points an app at this test's own database, until the test ends."""
    from leafwork.store.connections.scratch import create_database, drop_database

    name = f"leafwork_test{next(_numbers)}"
    dsn = create_database(leafwork_server, name, _TEMPLATE)
    with ExitStack() as stack:
        stack.callback(drop_database, leafwork_server, name)

        def use(app: App) -> App:
            stack.callback(client_of(app).point_at, client_of(app).database.given_url, app.schema)
            app.configure(dsn)
            app.migrate()
            return app

        yield use


@pytest.fixture
def leafwork_app(leafwork_use: Callable[[App], App], pytestconfig: pytest.Config) -> App:
    """The app that the ini option `leafwork_app` names, or else a new one, on this test's own database."""
    reference = pytestconfig.getini("leafwork_app")
    return leafwork_use(pkgutil.resolve_name(reference) if reference else App())
