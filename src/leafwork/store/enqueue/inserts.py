"""Inserting trees."""

from typing import Literal

import msgspec

from leafwork.jobs.forest import ROOT, Forest
from leafwork.jobs.options import JobSpec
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
    specs, spec_of = forest.specs()
    names = [forest.names.get(n) for n in range(1, len(spec_of) + 1)] if forest.names else []
    return [
        json(specs),
        array(spec_of),
        array(forest.parents),
        array(forest.owners),
        records([node._args for node in forest.nodes]),
        json(names),
    ]


def enqueue(forest: Forest, host: int | None, may_intern: bool) -> Operation[Inserted]:
    parameters = *forest_parameters(forest), None if host is None else str(host), str(may_intern)
    return select(_ENQUEUE, *parameters, returns=Inserted)


def enqueue_single(forest: Forest) -> Operation[int | None] | None:
    """A quicker statement, if the forest is one job that nothing holds up. Gives its id, or None if
    `enqueue` has to see to its type."""
    if forest.parents != [ROOT]:
        return None
    [node] = forest.nodes
    spec = node._spec
    if spec != JobSpec(
        spec.type, spec.priority, spec.max_attempts, spec.timeout, spec.keep, tenant=spec.tenant
    ):
        return None
    return call(
        "enqueue_single",
        ("text", spec.type),
        ("text", node._args.decode()),
        ("integer", spec.priority),
        ("text", spec.tenant or ""),
        ("integer", spec.max_attempts),
        ("float8", spec.timeout),
        ("float8", spec.keep),
        ("text", forest.traces.get(1)),
        returns=int | None,
    )
