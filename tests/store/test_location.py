from urllib.parse import quote

import pytest
from psycopg.conninfo import conninfo_to_dict
from sample import double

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
