"""Decision tables. A set of rules is a bit mask, so that one test can exclude many rules at once."""

from collections.abc import Iterator
from dataclasses import dataclass

from leafwork.dmn.errors import DecisionFailed
from leafwork.dmn.source import Source, name_of
from leafwork.dmn.trace import EvaluatedInput, EvaluatedOutput, MatchedRule, explained
from leafwork.dmn.xml import Element, child, child_text, children
from leafwork.feel.comparison import equal
from leafwork.feel.compiler import Test
from leafwork.feel.library import LIBRARY
from leafwork.feel.limits import ITEMS_PER_STEP, spend
from leafwork.feel.serial import to_literal
from leafwork.feel.types import anything
from leafwork.feel.values import Node, Scope, Value

_SINGLE_HIT = ("UNIQUE", "FIRST", "PRIORITY", "ANY")
_POLICIES = (*_SINGLE_HIT, "COLLECT", "RULE ORDER", "OUTPUT ORDER")
_AGGREGATIONS = ("SUM", "MIN", "MAX", "COUNT")


class Input:
    """An input column. Each distinct cell is compiled once, and paired with the mask of its rules."""

    def __init__(self, source: Source, element: Element, cells: list[Element]) -> None:
        expression = child(element, "inputExpression")
        self.id = element.get("id", "")
        self.name = element.get("label") or child_text(expression, "text")
        self.value = source.expression(expression)
        self.type_name = source.type_name(None if expression is None else expression.get("typeRef"))
        self.conforms = source.shapes.get(self.type_name, anything)
        tests: dict[str, Test] = {}
        rules: dict[str, int] = {}
        for index, cell in enumerate(cells):
            text = child_text(cell, "text")
            if text not in tests:
                tests[text] = source.unary_tests(cell)
            rules[text] = rules.get(text, 0) | 1 << index
        self.cells = [(test, rules[text]) for text, test in tests.items()]

    def narrow(self, candidates: int, value: Value, scope: Scope) -> int:
        """Returns the candidate rules whose cell in this column accepts the value.

        Camunda ignores a column's type, so a value of the wrong type fails only if a cell cannot compare it.
        """
        for test, rules in self.cells:
            if candidates & rules and (passed := test(value, scope)) is not True:
                if passed is None and not self.conforms(value):
                    raise DecisionFailed(
                        f"the input '{self.name}' is {to_literal(value)[:80]}, which is not a valid "
                        f"{self.type_name}. Change the value, or convert it in the column's expression."
                    )
                candidates &= ~rules
        return candidates


class Output:
    def __init__(self, source: Source, element: Element, ranked: bool) -> None:
        default = child(element, "defaultOutputEntry")
        self.id = element.get("id", "")
        self.name = name_of(element) or element.get("label", "")
        self.default = source.expression(default) if child_text(default, "text") else None
        self.priorities = source.each_test(child(element, "outputValues")) if ranked else []

    def rank(self, value: Value, scope: Scope) -> int:
        ranks = (rank for rank, test in enumerate(self.priorities) if test(value, scope))
        return next(ranks, len(self.priorities))


@dataclass(frozen=True, slots=True)
class Rule:
    id: str
    number: int
    conclusions: list[Node]


class Table:
    """Call it with a scope, like any compiled expression."""

    def __init__(self, source: Source, element: Element) -> None:
        self.policy = element.get("hitPolicy", "UNIQUE")
        self.aggregation = element.get("aggregation") if self.policy == "COLLECT" else None
        ranked = self.policy in ("PRIORITY", "OUTPUT ORDER")
        self.outputs = [Output(source, output, ranked) for output in children(element, "output")]
        columns = children(element, "input")
        self.rules: list[Rule] = []
        conditions = []
        for number, rule in enumerate(children(element, "rule"), 1):
            tests, results = children(rule, "inputEntry"), children(rule, "outputEntry")
            if (len(tests), len(results)) != (len(columns), len(self.outputs)):
                source.report(
                    rule, f"rule {number} does not have one entry for each column. Add or remove some."
                )
                continue
            conditions.append(tests)
            self.rules.append(Rule(rule.get("id", ""), number, list(map(source.expression, results))))
        self.inputs = [
            Input(source, column, [row[at] for row in conditions]) for at, column in enumerate(columns)
        ]
        for problem in self._problems():
            source.report(element, problem)

    def _problems(self) -> Iterator[str]:
        names = {output.name for output in self.outputs} - {""}
        if self.policy not in _POLICIES:
            yield f"there is no hit policy {self.policy}. Use one of {', '.join(_POLICIES)}."
        if self.aggregation not in (None, *_AGGREGATIONS):
            yield f"there is no aggregation {self.aggregation}. Use one of {', '.join(_AGGREGATIONS)}."
        if not self.outputs:
            yield "the table has no output. Add an output column."
        if len(self.outputs) > 1 and len(names) < len(self.outputs):
            yield "the table has several outputs. Give each a name of its own."
        if len(self.outputs) > 1 and self.aggregation not in (None, "COUNT"):
            yield f"{self.aggregation} works on one output. Remove the others, or the aggregation."

    def __call__(self, scope: Scope) -> Value:
        values = [column.value(scope) for column in self.inputs]
        rules = self._matching(values, scope)
        rows = [[conclusion(scope) for conclusion in rule.conclusions] for rule in rules]
        self._explain(values, rules, rows)
        self._check_overlap(rules, rows)
        if not rows:
            return self._default(scope)
        if any(output.priorities for output in self.outputs):
            rows.sort(
                key=lambda row: [out.rank(value, scope) for out, value in zip(self.outputs, row, strict=True)]
            )
        if self.policy in _SINGLE_HIT:
            return self._result(rows[0])
        results = list(map(self._result, rows))
        return LIBRARY[self.aggregation.lower()].by_position([results]) if self.aggregation else results

    def _matching(self, values: list[Value], scope: Scope) -> list[Rule]:
        spend(len(self.rules) / ITEMS_PER_STEP)
        candidates = (1 << len(self.rules)) - 1
        for column, value in zip(self.inputs, values, strict=True):
            candidates = column.narrow(candidates, value, scope)
        rules = []
        while lowest := candidates & -candidates:
            rules.append(self.rules[lowest.bit_length() - 1])
            candidates = 0 if self.policy == "FIRST" else candidates ^ lowest
        return rules

    def _check_overlap(self, rules: list[Rule], rows: list[list[Value]]) -> None:
        if self.policy == "UNIQUE" and len(rules) > 1:
            fault = "allows only one"
        elif self.policy == "ANY" and not all(equal(rows[0], row) for row in rows[1:]):
            fault = "needs them to give the same output"
        else:
            return
        numbers = ", ".join(str(rule.number) for rule in rules)
        raise DecisionFailed(
            f"rules {numbers} match, but hit policy {self.policy} {fault}. "
            "Remove the overlap, or choose another hit policy."
        )

    def _default(self, scope: Scope) -> Value:
        if any(output.default for output in self.outputs):
            return self._result([output.default and output.default(scope) for output in self.outputs])
        return None

    def _result(self, row: list[Value]) -> Value:
        if len(row) == 1:
            return row[0]
        return {output.name: value for output, value in zip(self.outputs, row, strict=True)}

    def _explain(self, values: list[Value], rules: list[Rule], rows: list[list[Value]]) -> None:
        if not (evaluated := explained.get()):
            return
        for column, value in zip(self.inputs, values, strict=True):
            evaluated.inputs.append(EvaluatedInput(column.id, column.name, value))
        for rule, row in zip(rules, rows, strict=True):
            outputs = [
                EvaluatedOutput(out.id, out.name, value) for out, value in zip(self.outputs, row, strict=True)
            ]
            evaluated.rules.append(MatchedRule(rule.id, rule.number, outputs))
