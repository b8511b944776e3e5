"""Inserting trees."""

from typing import Literal

import msgspec

from leafwork.jobs.forest import ROOT, Forest
from leafwork.jobs.options import Kind
from leafwork.store.operation import Operation, array, call, json, records, select

FOREST = (
    "row($1::text::json, $2::text::integer[], $3::text::integer[], $4::text::integer[], "
    "string_to_array($5::text, chr(30)), $6::text::json)::{{schema}}.forest"
)
_ENQUEUE = "{{schema}}.enqueue_forest(" + FOREST + ", $7::text::bigint, $8::text::boolean)"


class Refusal(msgspec.Struct):
    node: int
    fatal: bool
    error: Literal["DuplicateJob", "ParentNotFound", "TypeCollision"]
    message: str | None
    existing: int | None


class Inserted(msgspec.Struct):
    ids: list[int | None] = []  # for each node; None if it was left out
    refusals: list[Refusal] = []
    unknown: list[str] = []  # names to intern before the insert is tried again


def forest_parameters(forest: Forest) -> list[str | None]:
    if not forest.nodes:
        return [None] * 6
    kinds, kind_of = forest.kinds()
    names = [forest.names.get(n) for n in range(1, len(kind_of) + 1)] if forest.names else []
    return [
        json(kinds),
        array(kind_of),
        array(forest.parents),
        array(forest.owners),
        records([node._args for node in forest.nodes]),
        json(names),
    ]


def enqueue(forest: Forest, host: int | None, may_intern: bool) -> Operation[Inserted]:
    parameters = *forest_parameters(forest), None if host is None else str(host), str(may_intern)
    return select(_ENQUEUE, *parameters, returns=Inserted)


def enqueue_lone(forest: Forest) -> Operation[int | None] | None:
    """A quicker statement, if the forest is one job that nothing holds up. Gives its id, or None if
    `enqueue` has to see to its type."""
    if forest.parents != [ROOT]:
        return None
    [node] = forest.nodes
    kind = node._kind
    if kind != Kind(kind.type, kind.priority, kind.max_attempts, kind.timeout, kind.keep, tenant=kind.tenant):
        return None
    return call(
        "enqueue_lone",
        ("text", kind.type),
        ("text", node._args.decode()),
        ("integer", kind.priority),
        ("text", kind.tenant or ""),
        ("integer", kind.max_attempts),
        ("float8", kind.timeout),
        ("float8", kind.keep),
        ("text", forest.traces.get(1)),
        returns=int | None,
    )
