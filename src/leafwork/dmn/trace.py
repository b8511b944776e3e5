"""The trace of an evaluation: which decisions ran, on which inputs, and which rules matched."""

from contextvars import ContextVar
from dataclasses import dataclass, field

from leafwork.feel.values import Value


@dataclass(frozen=True, slots=True)
class EvaluatedInput:
    id: str
    name: str
    value: Value


@dataclass(frozen=True, slots=True)
class EvaluatedOutput:
    id: str
    name: str
    value: Value


@dataclass(frozen=True, slots=True)
class MatchedRule:
    """`number` counts a table's rules from 1."""

    id: str
    number: int
    outputs: list[EvaluatedOutput]


@dataclass(slots=True)
class EvaluatedDecision:
    """`inputs` and `rules` are those of every table that the decision's own logic ran."""

    id: str
    name: str
    kind: str
    value: Value = None
    inputs: list[EvaluatedInput] = field(default_factory=list)
    rules: list[MatchedRule] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class Evaluation:
    """`decisions` are in the order in which they ended, so a decision follows those that it requires."""

    value: Value
    decisions: list[EvaluatedDecision]


# The decision that is being traced. It is a context variable because a table may be reached through any
# depth of FEEL calls, which could not pass it along.
explained: ContextVar[EvaluatedDecision | None] = ContextVar("explained", default=None)
