"""What an expression would see at a place in a running instance."""

from collections.abc import Collection

from leafwork import feel
from leafwork.processes.instances import element_key, scopes_of
from leafwork.store.operation import Plan
from leafwork.store.processes.process_records import Search, Variable


def visible(key: int, names: Collection[str]) -> Plan[dict[str, object]]:
    """The named variables, as an active instance or element sees them."""
    instance, scopes = yield from scopes_of(key)
    keys = [element_key(instance, scope) for scope in scopes]
    where = {"instance": instance, "scope_key": {"in": keys}, "name": {"in": names}}
    # An inner scope has the higher key, and so the last word.
    found = yield Search(Variable, where, ["scope_key"], limit=None).page()
    return {variable.name: feel.from_json(variable.value) for variable in found}
