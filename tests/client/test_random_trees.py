"""Random trees with random failures, against a plain recursive evaluation."""

from dataclasses import dataclass

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from leafwork import JobFailed, Results, Tree, current, rollup

DEAD = None


@dataclass
class Node:
    value: int
    failures: int  # how many attempts fail; two are allowed
    finalizer: bool
    policy: str | None
    children: "list[Node]"
    returns: "Node | None"


def evaluate(node):
    results = [evaluate(child) for child in node.children]
    collects = node.policy == "collect" or (node.policy is None and node.finalizer)
    if (DEAD in results and not collects) or node.failures >= 2:
        return DEAD
    if node.returns:
        return evaluate(node.returns)
    return [node.value, *results] if node.finalizer else [node.value]


def nodes(children, returns):
    return st.builds(
        Node,
        value=st.integers(0, 99),
        failures=st.sampled_from([0, 0, 0, 0, 1, 2]),
        finalizer=st.booleans(),
        policy=st.sampled_from([None, None, "collect", "fail", "abort"]),
        children=children,
        returns=returns,
    )


TREES = st.recursive(
    nodes(st.just([]), st.none()),
    lambda inner: nodes(st.lists(inner, max_size=4), st.none() | inner),
    max_leaves=25,
)


@pytest.mark.parametrize("reports_carry_claims", [True, False])
def test_random_trees_give_what_recursion_gives(app, serve, sql, monkeypatch, reports_carry_claims):
    if not reports_carry_claims:
        monkeypatch.setattr("leafwork.worker.reporting.reporter.MAX_REPORTS_WITH_CLAIM", 0)

    def act(value, failures, returns, results):
        if current().attempt <= failures:
            raise RuntimeError("planned")
        return build(returns) if returns else [value, *results]

    @app.task(max_attempts=2, backoff=0)
    def plain(value: int, failures: int, returns: Node | None) -> list | Tree[list]:
        return act(value, failures, returns, [])

    @app.finalizer(max_attempts=2, backoff=0)
    async def gather(
        children: Results[list], value: int, failures: int, returns: Node | None
    ) -> list | Tree[list]:
        return act(value, failures, returns, [child.value if child.ok else DEAD for child in children])

    def build(node):
        job = (gather if node.finalizer else plain).job(node.value, node.failures, node.returns)
        return rollup(job, map(build, node.children), on_failure=node.policy)

    def result(handle):
        try:
            return handle.result(30)
        except JobFailed:
            return DEAD

    @settings(max_examples=30)
    @given(st.lists(TREES, min_size=5, max_size=10))
    def check(trees):
        handles = app.enqueue_many(map(build, trees))
        assert list(map(result, handles)) == list(map(evaluate, trees))
        assert sql("select id from job except select job from outcome") == []
        assert sql("select from waiting union all select from ready union all select from scheduled") == []

    serve(app, concurrency=3)
    serve(app)
    check()
    assert sql("select count(distinct state) from outcome") == [(3,)]
