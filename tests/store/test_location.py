import traceback
from pathlib import Path
from urllib.parse import quote

import pytest
from psycopg.conninfo import conninfo_to_dict
from pydantic import PostgresDsn, SecretStr
from sample import double
from sqlalchemy import URL, create_engine

from leafwork import App, ConfigurationError, DatabaseUnavailable, current


def test_the_argument_comes_before_our_variable_and_that_before_the_common_one(monkeypatch):
    monkeypatch.setenv("DATABASE_URL", "postgresql+psycopg:///common")
    assert App().dsn == "postgresql:///common"
    monkeypatch.setenv("LEAFWORK_DATABASE_URL", "dbname=ours")
    assert (App().dsn, App("postgres:///given").dsn) == ("dbname=ours", "postgresql:///given")


def test_a_forgotten_setting_is_an_error_that_names_the_choices(monkeypatch):
    monkeypatch.setenv("DATABASE_URL", "sqlite:///other.db")
    with pytest.raises(ConfigurationError, match=r"LEAFWORK_DATABASE_URL.*embedded:PATH"):
        App().enqueue(double.job(1))


def test_a_url_works_as_well_as_a_libpq_string(app, new_app):
    parts = conninfo_to_dict(app.dsn)
    url = f"postgresql://{parts['user']}@{quote(parts['host'], safe='')}/{parts['dbname']}"
    assert new_app(url, app.schema).job_types.intern("a") == 1000


def test_a_bad_address_is_explained_without_its_password(tmp_path):
    with pytest.raises(ConfigurationError) as malformed:
        App("mysql://user:hunter2@localhost/db").job_types.all()
    with pytest.raises(DatabaseUnavailable, match="No such file") as absent:
        App(f"host={tmp_path} password=hunter2").job_types.all()
    assert "hunter2" not in f"{malformed.value} {absent.value}"


def test_an_embedded_database_starts_on_first_use_migrates_itself_and_keeps_its_jobs(
    new_app, new_folder, monkeypatch
):
    monkeypatch.chdir(new_folder.parent)
    app = new_app(f"embedded:{new_folder.name}")
    monkeypatch.chdir("/")
    assert not new_folder.exists()
    handle = app.enqueue(double.job(1))
    app.close()
    assert not (new_folder / "data/postmaster.pid").exists()
    again = new_app(f"embedded:{new_folder}")
    again.work(drain=True)
    assert again.handle(handle.id).result() == 2


@pytest.mark.parametrize(("own", "used"), [("", "3"), ("connect_timeout=4", "4")])
def test_a_users_connect_timeout_wins_over_the_default(app, new_app, monkeypatch, own, used):
    monkeypatch.setenv("PGCONNECT_TIMEOUT", "3")
    tuned = new_app(f"{app.dsn} {own}", app.schema)

    @tuned.task
    def ask() -> str:
        return next(
            o.val.decode() for o in current().connection().pgconn.info if o.keyword == b"connect_timeout"
        )

    handle = tuned.enqueue(ask.job())
    tuned.work(drain=True)
    assert handle.result(0) == used


@pytest.mark.parametrize(
    ("scheme", "query", "meaning"),
    [
        ("postgresql", "schema=public&pgbouncer=true&connection_limit=1", {}),
        ("postgres", "sslmode=require&supa=base-pooler.x", {"sslmode": "require"}),
        ("postgis", "pool=5&encoding=unicode&prepared_statements=false", {}),
        ("postgresql+asyncpg", "ssl=verify-ca&prepared_statement_cache_size=0", {"sslmode": "verify-ca"}),
        ("postgres", "ssl=true\r\n", {"sslmode": "require"}),
        ("postgres", "sslmode=no-verify", {"sslmode": "require"}),
        ("postgres", "sslmode=verify-full&ssl=true", {"sslmode": "verify-full"}),
        ("postgres", "sslmode=require&ssl=false", {"sslmode": "require"}),
        (
            "postgresql",
            "sslmode=require&sslaccept=strict&sslcert=ca.pem",
            {"sslmode": "verify-full", "sslrootcert": "ca.pem"},
        ),
        (
            "jdbc:postgresql",
            "ssl=true&ApplicationName=a+b",
            {"sslmode": "verify-full", "application_name": "a b"},
        ),
        (
            "jdbc:postgresql",
            "ssl=true&sslfactory=org.postgresql.ssl.NonValidatingFactory",
            {"sslmode": "require"},
        ),
        ("jdbc:postgresql", "targetServerType=primary", {"target_session_attrs": "read-write"}),
        ("postgresql+psycopg", "host=a:5433&host=b:5434", {"host": "a,b", "port": "5433,5434"}),
        ("postgresql", "options=-c+work_mem%3D8MB", {"options": "-c work_mem=8MB"}),
        ("postgresql", 'search_path="$user",%20public', {}),
        ("postgresql", "password=a+b%26c", {"password": "a+b&c"}),
    ],
)
def test_a_url_written_for_another_tool_keeps_its_meaning(monkeypatch, scheme, query, meaning):
    monkeypatch.setenv("DATABASE_URL", url := f"{scheme}://me:p?#%40@db/shop?{query}")
    (configured := App("dbname=other")).configure(url)
    expected = {"user": "me", "password": "p?#@", "host": "db", "dbname": "shop", **meaning}
    for app in App(url), App(), configured, App(App(url).url):
        assert conninfo_to_dict(app.dsn) == expected


def test_url_objects_connect_and_keep_their_passwords(app, new_app):
    parts = conninfo_to_dict(app.dsn)
    query = {"host": parts["host"], "ssl": "disable", "application_name": "my shop"}
    url = URL.create("postgresql+asyncpg", parts["user"], "a b+@/%", database=parts["dbname"], query=query)
    assert new_app(url, app.schema).job_types.intern("a") == 1000
    assert conninfo_to_dict(App(url).dsn).items() >= {
        ("password", "a b+@/%"),
        ("application_name", "my shop"),
    }
    text = "postgresql://me:p%40ss@a:1,b:2/shop"
    assert {App(each).dsn for each in (PostgresDsn(text), SecretStr(text))} == {text}


@pytest.mark.parametrize(
    ("address", "message"),
    [
        ("postgresql://me:hunter2@{}/x?schema=billing", r"'schema'.*App\(schema="),
        ("jdbc:postgresql://{}/x?password=hunter2&currentSchema=billing", "'currentSchema'"),
        ("postgresql://me:hunter2@{}/x?sslidentity=me.p12", "'sslidentity'.*sslcert and sslkey"),
        ("postgresql://me:hunter2@{}/x?statement_timeout=5", "'statement_timeout'.*options="),
        ("postgresql://me:hunter2@{}/x?ssl=true&sslmode=disable", "'sslmode' and 'ssl'.*disagree"),
        ("postgresql://me:hunter2@{}/x?sslmode=require&sslmode=disable", "'sslmode' two values"),
        ("host={} password=hunter2 pgbouncer=true", "'pgbouncer'"),
        ("postgresql://me:a@hunter2@{}/x", "%40"),
        ("postgresql://me:hunter2/a@{}/x", "%2F"),
        ("postgresql://me:hunter2%zz@{}/x", "%25"),
        ("postgresql://{}/x?password=a&hunter2", "%26"),
        ("postgresql://me:***@{}/x", "URL object itself"),
        (Path("jobs"), "PosixPath.*embedded:PATH"),
        (create_engine("postgresql+psycopg://me:hunter2@/x"), r"Engine.*engine\.url"),
    ],
)
def test_an_address_that_cannot_be_honoured_is_refused_by_name_and_without_its_password(
    tmp_path, address, message
):
    if isinstance(address, str):
        address = address.format(quote(str(tmp_path), safe=""))
    with pytest.raises(ConfigurationError, match=message) as refusal:
        App(address).job_types.all()
    assert "hunter2" not in "".join(traceback.format_exception(refusal.value))
    assert refusal.value.__context__ is None
