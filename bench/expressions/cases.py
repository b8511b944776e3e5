"""What is timed. Each case is a function of variables, with inputs and the results that they must give."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import bkflow_feel
import pySFeel
from bkflow_feel.api import parse_expression

from leafwork import dmn, feel

# pySFeel gives the wrong answer without the parentheses.
CONDITION = '(total > 100) and (tier = "gold")'
ORDERS = [{"total": total, "tier": tier} for total in range(55, 155, 2) for tier in ("gold", "basic")]
RULES = 1000
TIERS = ("basic", "silver", "gold", "partner")


@dataclass(frozen=True)
class Case:
    name: str
    run: Callable[[Any], object]
    inputs: Sequence[Any]
    expected: Sequence[object]


def conditions() -> list[Case]:
    compiled = feel.compile(CONDITION)
    tree = bkflow_feel.transformer.transform(bkflow_feel.parser.parse(CONDITION))
    parser = pySFeel.SFeelParser()

    def with_pysfeel(order: dict[str, Any]) -> object:
        parser.names.update(order, total=float(order["total"]))
        return parser.sFeelParse(CONDITION)[1]

    contenders = {
        "Leafwork": compiled,
        "`feel.evaluate(text)`, not compiled first": lambda order: feel.evaluate(CONDITION, order),
        "bkflow-feel": lambda order: parse_expression(CONDITION, order),
        "bkflow-feel, its internal tree kept": tree.evaluate,
        "pySFeel": with_pysfeel,
    }
    expected = [order["total"] > 100 and order["tier"] == "gold" for order in ORDERS]
    return [Case(name, run, ORDERS, expected) for name, run in contenders.items()]


def tables() -> dict[str, Case]:
    grid = [(n // len(TIERS) * 10, TIERS[n % len(TIERS)]) for n in range(RULES)]
    distinct = [(n * 10, f"tier {n}") for n in range(RULES)]
    return {
        "Evaluate, 250 bands by 4 tiers": _lookups(grid),
        "Evaluate, no two cells alike": _lookups(distinct),
        "Load, 250 bands by 4 tiers": Case(
            "Leafwork", lambda file: len(dmn.load(file).decisions), [_table(grid)], [1]
        ),
    }


def _lookups(rules: list[tuple[int, str]]) -> Case:
    model, hits = dmn.load(_table(rules)), range(0, RULES, 37)
    orders = [{"total": rules[n][0] + 5, "tier": rules[n][1]} for n in hits]
    return Case("Leafwork", lambda order: model.evaluate("rate", order), orders, list(hits))


def _table(rules: list[tuple[int, str]]) -> bytes:
    def cell(tag: str, text: object) -> str:
        return f"<{tag}><text>{text}</text></{tag}>"

    rows = (
        cell("inputEntry", f"[{low}..{low + 10})") + cell("inputEntry", f'"{tier}"') + cell("outputEntry", n)
        for n, (low, tier) in enumerate(rules)
    )
    return (
        '<definitions xmlns="https://www.omg.org/spec/DMN/20191111/MODEL/">'
        '<decision id="rate"><decisionTable>'
        + "".join(f"<input>{cell('inputExpression', name)}</input>" for name in ("total", "tier"))
        + f"<output/>{''.join(f'<rule>{row}</rule>' for row in rows)}"
        + "</decisionTable></decision></definitions>"
    ).encode()
