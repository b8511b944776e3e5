"""Payload scopes: each run of a non-interrupting event has its own copy of the event's variables.

The variables are also set in the process, as in Camunda, where the next run would overwrite them.
"""

from leafwork.bpmn.instance import Instance
from leafwork.bpmn.model import Node
from leafwork.bpmn.state import Document, Token


def open_scope(instance: Instance, event: Node, parent: Token, earlier: int = 0) -> int:
    """`earlier` is the payload scope of the activity that a boundary event is on. Its variables are taken
    over, since a chain of scopes would grow without end in a loop."""
    id, variables = instance.number(), instance.variables
    scope = instance.tokens[id] = Token(id, event.id, parent.id, parent.frame, "wait", is_payload_scope=True)
    if earlier:
        source = instance.tokens[earlier]
        variables.set_local(scope, {name: variables.held(source, name) for name in variables.of(source)})
    return id


def keep(instance: Instance, token: Token, values: Document) -> None:
    """Copies what a non-interrupting event's token sets into the scope of its run, if it has one."""
    holder = instance.parent(token) if instance.nodes[token.node].kind == "startEvent" else token
    if holder.payload_scope and (scope := instance.tokens[holder.payload_scope]).node == token.node:
        instance.variables.set_local(scope, values)


def correct(instance: Instance, target: Token, values: Document) -> None:
    """What an operator sets in a scope also replaces the copies that the runs inside it have."""
    variables = instance.variables
    for scope in instance.tokens.values():
        if scope.is_payload_scope and target.id in instance.scopes(scope):
            for name in values.keys() & variables.of(scope).keys():
                if variables.original(scope, name) is variables.original(target, name):
                    variables.set_local(scope, {name: values[name]})


def joins_main_flow(gateway: Node) -> bool:
    """Whether a token can reach this join from a start event, other than by a non-interrupting event."""
    seen, open = {gateway}, [gateway]
    while open:
        if (node := open.pop()).kind == "startEvent":
            return True
        before = {flow.source for flow in node.incoming}
        if node.attached_to and node.interrupting:
            before.add(node.attached_to)
        open += before - seen
        seen |= before
    return False
