"""A few seconds of the soak run, and proof that each of its checks can fail."""

import sys
from contextlib import closing
from pathlib import Path

import pytest

sys.path.insert(0, str(Path(__file__).parent.parent))

from soak.run import Run
from soak.settings import Settings

A_RESULT = "(select min(job) from leafwork.outcome join submitted on root = job where state = 'succeeded')"
A_LEAF = "(select min(id) from leafwork.job where parent is not null and wait is null and not has_children)"


@pytest.fixture(scope="module")
def folder(scratch):
    (scratch / "soak").mkdir(mode=0o711)
    return scratch / "soak"


@pytest.fixture(scope="module")
def run(folder):
    with closing(Run(Settings(jobs=3000, kills=2, crashes=1, lease=1.5, stall_timeout=45), folder)) as run:
        run.execute()
        yield run


def test_nothing_is_lost_through_kills_and_a_crash(run):
    assert run.faults() == []
    assert (run.counts["worker kills"], run.counts["supervisor kills"]) == (2, 1)
    assert run.server.times_logged("automatic recovery in progress") == 1
    assert run.server.rows("select count(*) from written")[0][0] > 20
    assert run.server.rows("select count(*) from leafwork.instance")[0][0] > 5


@pytest.mark.parametrize(
    ("damage", "complaint"),
    [
        ("insert into written select * from written limit 1", "exists 2 times"),
        ("delete from written", "exists 0 times"),
        ("insert into written values ('stray', 1)", "no job should have committed it"),
        ("update written set job = 0", "without the completion"),
        (f"update leafwork.outcome set result = '-1' where job = {A_RESULT}", "came to -1"),
        (f"delete from leafwork.outcome where job = {A_RESULT}", "came to nothing"),
        (f"delete from leafwork.outcome where job = {A_LEAF}", "stuck: job"),
        (f"delete from leafwork.job where root = {A_RESULT}", "has 0 jobs"),
        (f"insert into leafwork.held values ({A_LEAF})", "only live jobs stand in a queue"),
    ],
    ids=lambda text: text[:30],
)
def test_the_checks_name_damage(run, damage, complaint):
    def check_damaged(conn):
        with conn.transaction(force_rollback=True):
            conn.execute(damage)
            return run.faults()

    assert complaint in "\n".join(run.server.run_with_retry(check_damaged))


def test_the_checks_name_a_thread_that_died(run, folder):
    log = folder / "command-0.log"
    before = log.read_text()
    log.write_text(f"{before}Exception in thread leafwork-job:\n")
    faults = run.faults()
    log.write_text(before)
    assert "unhandled: command-0.log" in "\n".join(faults)
