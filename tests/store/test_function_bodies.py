"""PostgreSQL checks a function's body only when it runs. The extension plpgsql_check does so beforehand."""

from pathlib import Path

import psycopg
import pytest

from leafwork import App

MISTAKES = """
    select proname, lineno, message from pg_proc,
    public.plpgsql_check_function_tb(
        oid, coalesce((select tgrelid from pg_trigger where tgfoid = pg_proc.oid limit 1), 0),
        fatal_errors := false)
    where pronamespace = 'leafwork'::regnamespace
    and prolang = (select oid from pg_language where lanname = 'plpgsql') and level = 'error'"""


@pytest.fixture
def conn(new_folder, monkeypatch):
    installed = sorted(Path("/usr/share/postgresql").glob("*/extension/plpgsql_check.control"))
    if not installed:
        pytest.skip("needs Debian's package of plpgsql_check")
    monkeypatch.setenv("LEAFWORK_POSTGRES_BIN", f"/usr/lib/postgresql/{installed[-1].parents[1].name}/bin")
    with App(f"embedded:{new_folder}") as app, psycopg.connect(app.dsn) as conn:
        conn.execute("create extension plpgsql_check schema public")
        conn.execute("set search_path = leafwork")
        yield conn


def test_every_function_names_only_what_exists(conn):
    assert conn.execute(MISTAKES).fetchall() == []
    # PostgreSQL checks the functions that are plain SQL itself, if they are defined after all that they use.
    plain = """
        select pg_get_functiondef(oid) from pg_proc where pronamespace = 'leafwork'::regnamespace
        and prolang = (select oid from pg_language where lanname = 'sql')"""
    for (definition,) in conn.execute(plain).fetchall():
        conn.execute(definition)


def test_a_column_that_is_gone_is_noticed(conn):
    conn.execute("alter table lease rename claimed_at to taken_at")
    assert any("claimed_at" in message for *_, message in conn.execute(MISTAKES))
