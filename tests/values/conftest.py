import itertools

import pytest


@pytest.fixture
def echo(app):
    """Makes a task that returns its argument, and keeps in `echo.seen` what it was given."""
    names = (f"echo{n}" for n in itertools.count())

    def define(annotation):
        def handler(value):
            define.seen.append(value)
            return value

        handler.__annotations__ = {"value": annotation, "return": annotation}
        return app.task(next(names), max_attempts=1)(handler)

    define.seen = []
    return define
