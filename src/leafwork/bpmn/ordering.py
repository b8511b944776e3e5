"""The order in which a step takes its events, which is that in which they happened.

Calls, decisions and thrown signals take no time in a model, but each is a job, so its end is reported later
than events that came after its cause. An event that could interrupt such a job is therefore put off until the
job has caught up with it. store/processes/pending.sql explains the times.
"""

from datetime import timedelta
from operator import attrgetter

from leafwork.bpmn.instance import Instance
from leafwork.bpmn.model import Job, Node
from leafwork.bpmn.state import Deferral, Event, Token

# An event that is put off is tried again at once for this long, and then every RETRY_DELAY seconds. After
# MAX_RETRIES of those it is taken anyway, so that a timer still ends a loop of calls that never waits.
RETRY_AT_ONCE_FOR = timedelta(seconds=2)
RETRY_DELAY = 0.25
MAX_RETRIES = 240


def in_order(events: list[Event]) -> list[Event]:
    """Those of one wait stay in the order in which they were stored."""
    if len(events) < 2:
        return events
    latest: dict[int | None, int] = {}
    for event in events:
        event.at = latest[event.wait] = max(event.at, latest.get(event.wait, 0))
    return sorted(events, key=attrgetter("at"))


def load_pending(instance: Instance, events: list[Event]) -> None:
    """Asks for the steps that are still to come, if these events could interrupt any."""
    nodes = instance.nodes
    # A multi-instance activity stands for its items, which are not loaded.
    tokens = [each for each in instance.tokens.values() if each.progress or _takes_no_time(nodes[each.node])]
    if not tokens:
        return
    ended = {event.wait for event in events if event.kind == "done"}
    busy: set[int] = set()
    for token in tokens:
        if token.progress or any(
            wait.purpose == "work" and id not in ended for id, wait in token.waits.items()
        ):
            busy.update(instance.scopes(token))
    if scopes := {id for event in events if (id := _reach(instance, event)) is not None and id in busy}:
        instance.pending = instance.storage.pending(scopes, max(event.id for event in events))


def defer(instance: Instance, event: Event) -> bool:
    """Puts an event off to a later step if it must wait, and returns whether it has."""
    root, scope = instance.root, _reach(instance, event) if instance.pending else None
    if scope is None or instance.pending.get(scope, event.at) >= event.at or instance.effects.result:
        return False
    if root.deferral and root.deferral.retries >= MAX_RETRIES:
        return False
    if not root.deferral or root.deferral.event != event.id:
        root.deferral = Deferral(event.id, instance.now)
    elif instance.now - root.deferral.since > RETRY_AT_ONCE_FOR:
        root.deferral.retries += 1
        instance.effects.delay = None if instance.effects.last_event else RETRY_DELAY
    return True


def starts_side_branch(instance: Instance, event: Event) -> bool:
    """Whether it is non-interrupting. Many of those may come at once, and need not wait for each other."""
    token = _token(instance, event)
    wait = token and token.waits.get(event.wait or 0)
    return bool(wait and wait.event and not instance.nodes[wait.event].interrupting)


def _token(instance: Instance, event: Event) -> Token | None:
    return instance.tokens.get(event.scopes[0]) if event.scopes else None


def _reach(instance: Instance, event: Event) -> int | None:
    """The scope whose work an event may end: its token's, or its frame if a branch can end its siblings."""
    if not (token := _token(instance, event)):
        return None
    return token.frame if instance.process.ends_siblings else token.id


def _takes_no_time(node: Node) -> bool:
    return node.action in ("call", "signal") or (
        isinstance(node.work, Job) and node.work.decision is not None
    )
