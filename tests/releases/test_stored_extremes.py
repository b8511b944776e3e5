"""0.1.0 took times and numbers from SQL that are refused today."""

import json
from datetime import UTC, datetime
from decimal import Decimal

import psycopg
from psycopg.conninfo import make_conninfo
from releases import archive


def test_what_no_reader_could_show_is_readable_after_the_upgrade(new_database, new_app):
    dsn = new_database()
    archive.restore(next(file for file in archive.SAVED if file.stem == "0.1.0"), dsn)
    with psycopg.connect(dsn) as conn:
        late, early = [
            conn.execute(
                "select leafwork.enqueue('old', %s, %s)", [args, json.dumps({"run_at": at})]
            ).fetchone()[0]
            for args, at in [
                (f'{{"n": {"1" * 5000}}}', "9999-12-31T23:59:59-05:00"),
                ("{}", "0001-01-01T00:00:00Z"),
            ]
        ]
    app = new_app(make_conninfo(dsn, options="-c timezone=Pacific/Kiritimati"))
    app.migrate()
    detail = app.handle(late).detail()
    assert (detail.run_at, detail.args) == (datetime(9999, 12, 31, tzinfo=UTC), {"n": Decimal("1" * 5000)})
    assert app.handle(early).detail().run_at == datetime(1969, 12, 31, tzinfo=UTC)
    assert [job.state for job in app.jobs(type="old").list()] == ["ready", "scheduled"]
