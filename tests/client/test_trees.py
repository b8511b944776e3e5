import threading

import psycopg
import pytest
from sample import describe, done, double, explode, fibonacci, nap, total, triple

from leafwork import (
    App,
    DatabaseError,
    JobCancelled,
    JobFailed,
    ParentNotFound,
    ResultReleased,
    Results,
    Tree,
    current,
    rollup,
)


def test_a_finalizer_runs_once_and_sees_every_kind_of_end_in_declaration_order(app):
    seen = []

    @app.finalizer
    def look(children: Results[int]) -> None:
        seen.append([(c.id, c.name, c.state, c.value if c.ok else c.error) for c in children])

    slow, late = nap.job(0.05), nap.job(60).options(timeout=0.05, max_attempts=1)
    handle = app.enqueue(
        look.job() << {"slow": slow, "bad": explode.job(), "late": late, "sync": triple.job(1)}
    )
    app.work(drain=True)
    ids = [job.id for job in handle.jobs]
    assert seen == [
        [
            (ids[1], "slow", "succeeded", 1),
            (ids[2], "bad", "dead", "ValueError: boom"),
            (ids[3], "late", "dead", "TimeoutError: the job ran past its timeout of 0.05 seconds"),
            (ids[4], "sync", "succeeded", 3),
        ]
    ]


def test_a_handle_lists_its_jobs_in_pre_order(app):
    handle = app.enqueue(describe.job() << [total.job() << [double.job(1), triple.job(1)], done.job()])
    root, inner, *_ = ids = [job.id for job in handle.jobs]
    assert [(job.type, job.parent_id) for job in handle.jobs] == [
        ("describe", None),
        ("total", root),
        ("double", inner),
        ("triple", inner),
        ("done", root),
    ]
    assert app.handle(str(root)).jobs == handle.jobs
    added = app.enqueue(double.job(2), parent=inner)
    assert [job.id for job in app.handle(root).jobs] == [*ids[:4], added.id, ids[4]]
    assert handle.status().counts == {"waiting": 2, "ready": 4}


def test_names_stay_with_their_children_in_a_nested_tree(app):
    @app.finalizer
    def names(children: Results[object]) -> dict[str, object]:
        return {child.name: child.value for child in children}

    inner = names.job() << {"x": double.job(1), "y": total.job() << [double.job(2)]}
    handle = app.enqueue(names.job() << {"first": inner, 'o"dd': double.job(3)})
    app.work(drain=True)
    assert handle.result() == {"first": {"x": 2, "y": 4}, 'o"dd': 6}


@pytest.mark.parametrize("width", [0, 1, 100, 101, 25_000])
def test_a_finalizer_gets_any_number_of_children_in_order(app, width):
    @app.finalizer
    def in_order(children: Results[int]) -> bool:
        return children.values() == [2 * n for n in range(width)]

    handle = app.enqueue(in_order.job() << map(double.job, range(width)))
    app.work(drain=True)
    assert handle.result() is True


def test_large_results_all_reach_the_finalizer(app):
    @app.task
    def blob(letter: str) -> str:
        return letter * 12_000_000

    @app.finalizer
    def sizes(children: Results[str]) -> list[tuple[str, int]]:
        return [(text[0], len(text)) for text in children.values()]

    handle = app.enqueue(sizes.job() << map(blob.job, "abcdefg"))
    app.work(drain=True)
    assert handle.result() == [(letter, 12_000_000) for letter in "abcdefg"]


def chain(tree, links, length):
    for _ in range(length):
        tree = tree >> links.job()
    return tree


def test_a_chain_deeper_than_the_recursion_limit_runs(app):
    handle = app.enqueue(chain(double.job(1), total, 1200))
    app.work(drain=True)
    assert handle.result() == 2


def test_a_failure_climbs_ten_thousand_levels_with_its_first_cause(app):
    handle = app.enqueue(chain(explode.job(), done, 10_000))
    assert len(app.handle(handle.id).jobs) == 10_001
    app.work(drain=True)
    assert handle.status().counts == {"dead": 10_001}
    assert (
        handle.status().error == f"ChildFailed: job {handle.jobs[-1].id} (explode) is dead: ValueError: boom"
    )


def test_a_nested_tree_runs_in_a_single_slot(app):
    handle = app.enqueue(total.job() << [total.job() << [triple.job(1), fibonacci.job(6)], double.job(1)])
    app.work(drain=True, concurrency=1)
    assert handle.result() == 3 + 8 + 2


def test_each_parent_wakes_once_when_last_children_end_on_different_workers(
    app, spawn_worker, sql, wait_until
):
    woken = []

    @app.finalizer
    async def gather(children: Results[int]) -> int:
        woken.append(current().id)
        return sum(children.values())

    for type in "double", "triple", "double", "triple":
        spawn_worker(app, "--type", type)
    wait_until(lambda: sql("select count(*) from worker") == [(4,)])
    deadlocks = sql("select sum(deadlocks) from pg_stat_database")
    handles = app.enqueue_many(gather.job() << [double.job(n), triple.job(n)] * 2 for n in range(3000))
    app.work(drain=True, types=["gather"])
    assert sorted(woken) == [handle.id for handle in handles]
    assert [handle.result() for handle in handles[::100]] == [10 * n for n in range(0, 3000, 100)]
    assert sql("select sum(deadlocks) from pg_stat_database") == deadlocks


def test_an_insert_that_fails_at_its_last_node_leaves_nothing(app, sql):
    sql("""alter table job add check (args <> '{"n":13}')""")
    with pytest.raises(DatabaseError):
        app.enqueue(total.job() << [double.job(1).options(unique="k"), total.job() << [double.job(13)]])
    assert sql("select from job union all select from waiting union all select from unique_key") == []


def test_a_plain_parent_is_dead_without_running_once_its_other_children_end(app):
    handle = app.enqueue(done.job() << [explode.job(), nap.job(0.1)])
    app.work(drain=True)
    with pytest.raises(JobFailed, match=r"ChildFailed: job \d+ \(explode\) is dead: ValueError: boom"):
        handle.result()
    assert (handle.status().attempt, handle.status().counts) == (0, {"dead": 2, "succeeded": 1})


def test_the_policy_can_be_chosen_against_the_default(app):
    collected = app.enqueue(rollup(done.job(), [explode.job()], on_failure="collect"))
    failed = app.enqueue(rollup(describe.job(), [explode.job()], on_failure="fail"))
    app.work(drain=True)
    assert (collected.result(), failed.status().state) == ("done", "dead")


def test_the_serving_task_decides_when_the_sender_did_not_know_it(app):
    children = [*map(double.job, range(200)), explode.job()]
    plain, finalizer = app.enqueue_many([app.job("done") << children, app.job("describe") << children])
    unharmed = app.enqueue(app.job("done") << children[:-1])
    app.work(drain=True)
    assert plain.status().error.startswith("ChildFailed")
    assert (finalizer.result()[-1], unharmed.result()) == ("dead: ValueError: boom", "done")


def test_abort_cancels_siblings_wherever_they_stand(app):
    siblings = [
        nap.job(60),
        double.job(1).options(delay=60, unique="key"),
        app.job("unserved"),
        total.job() << [app.job("unserved"), nap.job(60)],
    ]
    handle = app.enqueue(
        describe.job() << [rollup(total.job(), [*siblings, explode.job()], on_failure="abort")]
    )
    app.work(drain=True)
    assert "(explode) is dead: ValueError: boom" in handle.result()[0]
    assert handle.status().counts == {"succeeded": 1, "dead": 2, "cancelled": 6}
    with pytest.raises(JobCancelled, match=f"another child of job {handle.jobs[1].id} failed"):
        app.handle(handle.jobs[2].id).result()
    assert not app.enqueue(double.job(1).options(unique="key")).duplicate


def test_values_raises_for_a_failed_child_and_is_not_retried(app):
    handle = app.enqueue(total.job() << {"bad": explode.job()})
    app.work(drain=True)
    status = handle.status()
    assert (status.state, status.attempt) == ("dead", 1)
    assert status.error == f"ChildFailed: job {handle.jobs[1].id} (bad) is dead: ValueError: boom"


def test_a_childs_result_is_released_when_its_parent_succeeds_and_not_before(app, sql):
    @app.task
    def text() -> str:
        return "x" * 1000

    handle = app.enqueue(describe.job() << [text.job(), double.job(1)])
    children = [app.handle(job.id) for job in handle.jobs[1:]]
    app.work(drain=True, types=["text", "double"])
    assert [child.result() for child in children] == ["x" * 1000, 2]
    app.work(drain=True)
    for child in children:
        with pytest.raises(ResultReleased):
            child.result()
    assert sql("select result from outcome where job = %s", children[0].id) == [(None,)]
    assert handle.result() == ["x" * 1000, "2"]


def test_a_returned_tree_gives_its_result_and_the_returning_job_runs_once(app):
    calls = []

    @app.task
    def pages(number: int) -> Tree[int]:
        calls.append((number, current().root_id))
        return pages.job(number + 1) if number < 50 else fibonacci.job(10)

    handle = app.enqueue(pages.job(1))
    app.work(drain=True)
    assert (handle.result(), handle.status().attempt) == (55, 1)
    assert calls == [(number, handle.id) for number in range(1, 51)]


def test_a_returned_trees_failure_is_the_returning_jobs(app):
    @app.finalizer
    def try_again(children: Results[int]) -> Tree[int]:
        return explode.job("again") if len(children) == 1 else double.job(4)

    bad = app.enqueue(try_again.job() << [explode.job()])
    good = app.enqueue(try_again.job() << [explode.job(), explode.job()])
    app.work(drain=True)
    assert (bad.status().state, bad.status().error, good.result()) == ("dead", "ValueError: again", 8)


def test_a_returning_job_keeps_its_key_and_dies_alone_if_its_tree_is_refused(app):
    @app.task
    async def grow(key: str) -> Tree[int]:
        return total.job() << [app.job("unserved").options(unique=k) for k in (f"own-{current().id}", key)]

    app.enqueue(app.job("unserved").options(unique="taken"))
    refused, waiting = app.enqueue_many(grow.job(key).options(unique=key) for key in ("taken", "free"))
    worker = app.worker()
    thread = threading.Thread(target=worker.run)
    thread.start()
    with pytest.raises(JobFailed, match="DuplicateJob: 'unserved' with unique key 'taken' is already held"):
        refused.result(10)
    worker.stop()
    thread.join()
    assert (refused.status().counts, waiting.status().counts) == ({"dead": 1}, {"waiting": 2, "ready": 2})
    assert app.enqueue(grow.job("free").options(unique="free", on_duplicate="ignore")).id == waiting.id
    assert not app.enqueue(app.job("unserved").options(unique=f"own-{refused.id}")).duplicate


def test_a_child_can_be_added_to_a_job_that_still_waits(app):
    @app.task
    def recruit(parent: int) -> int:
        app.enqueue(total.job() << [double.job(5)], parent=current().root_id)
        return 1

    handle = app.enqueue(describe.job() << [recruit.job(0)])
    app.work(drain=True)
    assert handle.result() == ["1", "10"]


def test_a_child_for_a_job_that_does_not_wait_is_refused_and_the_transaction_goes_on(app, sql):
    leaf = app.enqueue(double.job(1))
    with psycopg.connect(app.dsn) as conn:
        for parent, reason in (leaf.id, "is ready"), (999, "does not exist"):
            with pytest.raises(ParentNotFound, match=f"job {parent} {reason}"):
                app.enqueue(double.job(2), conn=conn, parent=parent)
        app.enqueue(double.job(3), conn=conn)
    assert sql("select args from job order by id") == [('{"n":1}',), ('{"n":3}',)]


def test_types_and_queues_mix_in_one_tree(app, serve):
    other = App(app.dsn, app.schema)
    other.task("shout", queue="loud")(lambda text: text.upper())
    other.task("whisper", queue="quiet")(lambda text: text.lower())
    handle = app.enqueue(describe.job() << [app.job("shout", text="a"), double.job(1)])
    unserved = app.enqueue(app.job("whisper", text="A"))
    serve(other, queues=["loud"])
    app.work(drain=True)
    assert (handle.result(), unserved.status().state) == (["A", "2"], "ready")


def test_a_sequence_stops_at_a_failure_even_where_the_next_step_is_a_finalizer(app):
    stopped = app.enqueue(explode.job() >> describe.job() >> describe.job())
    passed = app.enqueue(double.job(2) >> describe.job())
    app.work(drain=True)
    assert (stopped.status().counts["dead"], stopped.status().attempt, passed.result(0)) == (3, 0, ["4"])
