"""The visible rows of a tree. Which branches are open is in the address, so a view can be shared, and a
refresh costs as much as what is on the screen."""

import time
from datetime import datetime
from typing import Annotated, Literal, NamedTuple

import msgspec

from leafwork.gateway.monitoring import Branch, Monitoring, Node
from leafwork.jobs.results import State

PAGE = 50
MAX_BRANCHES = 20
# The page starts with about OPENED_ROWS rows, which each job divides evenly among its children. A branch is
# expanded by default if its children fit into its share, or if it is an only child.
OPENED_ROWS = 60
OPENED_DEPTH = 3
SMALLEST_SHARE = 6
SEARCH_SECONDS = 0.05

Show = Literal["all", "live", "running", "failed"]
FILTERS: dict[Show, list[State] | None] = {
    "all": None,
    "live": ["waiting", "scheduled", "blocked", "ready", "running"],
    "running": ["waiting", "running"],
    "failed": ["dead", "cancelled"],
}

COLLAPSED = -1


class TreeQuery(msgspec.Struct):
    show: Show = "all"
    # Pairs of a parent and the child that its page starts after, or -1 for a parent that is collapsed.
    open: Annotated[str, msgspec.Meta(pattern=r"^([0-9]{1,18}_(-1|[0-9]{1,18})(,|$))*$")] = ""


class Row(NamedTuple):
    """A job, or with `branch` the footer under a page of that job's children."""

    node: Node
    depth: int
    open: bool = False
    branch: Branch | None = None


class Outline:
    def __init__(self, monitoring: Monitoring, query: TreeQuery) -> None:
        self._monitoring, self.show = monitoring, query.show
        pairs = (pair.split("_") for pair in query.open.split(",") if pair)
        self._starts = {int(id): int(after) for id, after in list(pairs)[-MAX_BRANCHES:]}
        self._deadline = time.monotonic() + SEARCH_SECONDS

    def start_of(self, parent: int) -> int:
        return self._starts.get(parent, 0)

    def changed(self, parent: int, start: int) -> str:
        """The `open` parameter with one branch changed. Past the limit, the one changed longest ago goes."""
        pairs = [*((id, after) for id, after in self._starts.items() if id != parent), (parent, start)]
        return ",".join(f"{id}_{after}" for id, after in pairs[-MAX_BRANCHES:])

    def from_the_start(self) -> str:
        """The `open` parameter with each open branch at its first page."""
        return ",".join(f"{id}_{min(after, 0)}" for id, after in self._starts.items())

    async def rows(self, node: Node, depth: int = 0, share: int = OPENED_ROWS) -> list[Row]:
        fits = share == OPENED_ROWS or share >= max(node.children, SMALLEST_SHARE)
        start = self._starts.get(node.id, 0 if fits and depth <= OPENED_DEPTH else COLLAPSED)
        if start == COLLAPSED or not node.children:
            return [Row(node, depth)]
        rows = [Row(node, depth, open=True)]
        # An only child is never filtered out, since what is looked for may be below it.
        states = FILTERS[self.show] if node.children > 1 else None
        branch = await self._monitoring.branch(node.id, start, states, PAGE, self._deadline)
        for child in branch.nodes:
            rows += await self.rows(child, depth + 1, share // node.children)
        if start or branch.next or not branch.nodes:
            rows.append(Row(node, depth + 1, branch=branch))
        return rows


class Timeline(NamedTuple):
    start: datetime
    end: datetime

    def bar(self, start: datetime, end: datetime | None) -> dict[str, str]:
        """An SVG rectangle's attributes. It is wide enough to be seen, however short the time."""
        left, right = self._percent(start), self._percent(end or self.end)
        return {"x": f"{min(left, 99):.2f}%", "width": f"{max(right - left, 1):.2f}%"}

    def _percent(self, moment: datetime) -> float:
        whole = (self.end - self.start).total_seconds() or 1
        return min(100, max(0, 100 * (moment - self.start).total_seconds() / whole))
