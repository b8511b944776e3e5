"""A role in the address, as Django's `assume_role` puts it there."""

import psycopg
import pytest
from psycopg.conninfo import conninfo_to_dict, make_conninfo
from sample import double

from leafwork import current


@pytest.mark.parametrize("address", ["dsn", "pooled_dsn"])
def test_all_work_is_done_as_the_role_and_a_poolers_connections_do_not_keep_it(
    request, dsn, new_app, address
):
    url, role = request.getfixturevalue(address), f"Owner of {address}"
    with psycopg.connect(dsn, autocommit=True) as admin:
        admin.execute(f'create role "{role}"')
        admin.execute(f'grant create on database "{conninfo_to_dict(dsn)["dbname"]}" to "{role}"')
        app = new_app(make_conninfo(url, options=rf"-c role=Owner\ of\ {address}"), f"role_{address}")
        app.migrate()
        for table in "job", "outcome":
            admin.execute(f"alter table {app.schema}.{table} add writer name default current_user")

        @app.task
        def who() -> str:
            return current().connection().execute("select current_user").fetchone()[0]

        @app.task
        async def awho() -> str:
            conn = await current().aconnection()
            return (await (await conn.execute("select current_user")).fetchone())[0]

        handles = app.enqueue_many([double.job(1), who.job(), who.job(), awho.job()])
        app.work(drain=True, concurrency=1)
        assert [handle.result() for handle in handles] == [2, role, role, role]
        writers = admin.execute(
            f"select writer from {app.schema}.job union select writer from {app.schema}.outcome "
            f"union select tableowner from pg_tables where schemaname = '{app.schema}'"
        )
        assert writers.fetchall() == [(role,)]

    app.enqueue(double.job(1))
    with psycopg.connect(url, autocommit=True, prepare_threshold=None) as other:
        assert {other.execute("select current_user").fetchone() for _ in range(6)} == {("postgres",)}
