import re

import psycopg


def test_each_page_is_fetched_once_and_can_be_found(run_example, new_database):
    env = {"LEAFWORK_DATABASE_URL": (dsn := new_database())}
    out, log = run_example("crawler", "crawler.py", "how is syrup made", env=env)
    summary, best, *_ = out.splitlines()
    assert summary.startswith("Embedded 9 passages.")
    assert best == "/maple.html: Syrup is made by boiling the sap."
    fetched = sorted(re.findall(r'"GET /(\w+)\.html \S+" 200', log))
    assert fetched == ["broadleaves", "conifers", "index", "larch", "maple", "oak"]
    with psycopg.connect(dsn) as conn:
        ((error,),) = conn.execute("select error from leafwork.jobs where state <> 'succeeded'")
    assert error.endswith("/elm.html answered 404")
