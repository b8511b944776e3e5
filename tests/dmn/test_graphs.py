from decimal import Decimal
from pathlib import Path

import pytest

from leafwork import dmn

DISCOUNT = Path(__file__).with_name("discount.dmn")


def literal(text):
    return f"<literalExpression><text><![CDATA[{text}]]></text></literalExpression>"


def box(tag, text):
    return f"<{tag}>{literal(text)}</{tag}>"


def decision(name, logic, *required, kind="Decision"):
    holder = "knowledgeRequirement" if kind == "Knowledge" else "informationRequirement"
    links = "".join(f'<{holder}><required{kind} href="{href}"/></{holder}>' for href in required)
    return f'<decision id="{name}" name="{name}">{links}{logic}</decision>'


FACTORIAL = f"""<businessKnowledgeModel id="f" name="factorial"><encapsulatedLogic>
    <formalParameter name="n" typeRef="number"/>{literal("if n < 2 then 1 else n * factorial(n - 1)")}
</encapsulatedLogic></businessKnowledgeModel>"""


def test_a_decision_is_found_by_id_or_name_and_sees_those_it_requires():
    model = dmn.load(DISCOUNT)
    assert model.decisions == [
        dmn.Decision("discount", "Discount rate"),
        dmn.Decision("price", "Price to pay"),
    ]
    assert model.evaluate("price", {"total": 120}) == model.evaluate("Price to pay", {"total": 120}) == 108


def test_an_unknown_decision_is_answered_with_the_nearest():
    with pytest.raises(dmn.DecisionNotFound, match="Did you mean 'discount'"):
        dmn.load(DISCOUNT).evaluate("discont")


def test_an_explanation_has_each_decision_with_its_inputs_and_matched_rules():
    evaluation = dmn.load(DISCOUNT).explain("price", {"total": 120, "city": "Oslo"})
    discount, price = evaluation.decisions
    assert discount.inputs == [
        dmn.EvaluatedInput("in-total", "Total", 120),
        dmn.EvaluatedInput("in-city", "city", "Oslo"),
    ]
    assert discount.rules == [
        dmn.MatchedRule("large", 2, [dmn.EvaluatedOutput("out-rate", "rate", Decimal("0.1"))])
    ]
    assert (price.id, price.kind, price.rules) == ("price", "literalExpression", [])
    assert price.value == evaluation.value == 108


def test_a_decision_required_twice_runs_once(model):
    loaded = model(
        decision("a", literal("uuid()"))
        + decision("b", literal("a"), "#a")
        + decision("c", literal("a = b"), "#a", "#b")
    )
    assert loaded.evaluate("c") is True


def test_a_name_with_an_operator_counts_only_where_it_is_required(model):
    loaded = model(
        decision("x-y", literal("100"))
        + decision("near", literal("x-y"), "#x-y")
        + decision("far", literal("x-y"))
    )
    assert [loaded.evaluate(name, {"x": 3, "y": 1}) for name in ("near", "far")] == [100, 2]


@pytest.mark.parametrize(
    ("logic", "expected"),
    [
        (f'<context><contextEntry><variable name="a b"/>{literal(1)}</contextEntry></context>', {"a b": 1}),
        (
            f'<context><contextEntry><variable name="a"/>{literal(1)}</contextEntry>'
            f"{box('contextEntry', 'a + 1')}</context>",
            2,
        ),
        (f"<list>{literal(1)}{literal(2)}</list>", [1, 2]),
        (f'<relation><column name="a"/>{box("row", 1)}{box("row", 2)}</relation>', [{"a": 1}, {"a": 2}]),
        (f"<conditional>{box('if', '1 > 2')}{box('then', 1)}{box('else', 2)}</conditional>", 2),
        (f"<filter>{box('in', [1, 2])}{box('match', 'item > 1')}</filter>", [2]),
        (f'<for iteratorVariable="i">{box("in", [1, 2])}{box("return", "i * 2")}</for>', [2, 4]),
        (f'<some iteratorVariable="i">{box("in", [1, 2])}{box("satisfies", "i > 1")}</some>', True),
        (f'<every iteratorVariable="i">{box("in", [1, 2])}{box("satisfies", "i > 1")}</every>', False),
        (
            f"<invocation>{literal('factorial')}"
            f'<binding><parameter name="n"/>{literal(4)}</binding></invocation>',
            24,
        ),
        (literal('[factorial(3), factorial("a")]'), [6, None]),
    ],
)
def test_boxed_expressions_and_knowledge_models(model, logic, expected):
    assert model(FACTORIAL + decision("d", logic, "#f", kind="Knowledge")).evaluate("d") == expected


def test_input_data_is_checked_against_its_item_definition(model):
    loaded = model(
        """<itemDefinition name="tPeople" isCollection="true"><typeRef>tPerson</typeRef></itemDefinition>
        <itemDefinition name="tPerson"><itemComponent name="age">
            <typeRef>number</typeRef><allowedValues><text>[0..150]</text></allowedValues>
        </itemComponent></itemDefinition>
        <inputData id="p" name="people"><variable name="people" typeRef="tPeople"/></inputData>"""
        + decision("d", literal("people.age"), "#p", kind="Input")
    )
    assert loaded.evaluate("d", {"people": {"age": 30}}) == [30]
    with pytest.raises(dmn.DecisionFailed, match=r"'people' is \[{age: 200}\], which is not a valid tPeople"):
        loaded.evaluate("d", {"people": [{"age": 200}]})


def test_a_service_takes_its_input_decisions_from_the_caller(model):
    loaded = model(
        '<decisionService id="s" name="Double">'
        '<outputDecision href="#b"/><inputDecision href="#a"/></decisionService>'
        + decision("a", literal(1))
        + decision("b", literal("a * 2"), "#a")
        + decision("c", literal("Double(21)"), "#s", kind="Knowledge")
    )
    assert [loaded.evaluate("b"), loaded.evaluate("Double", {"a": 5}), loaded.evaluate("c")] == [2, 10, 42]


def test_an_imported_model_is_reached_through_its_prefix(model, document):
    body = '<import name="math" namespace="urn:math"/>'
    body += decision("d", literal("math.factorial(4)"), "urn:math#f", kind="Knowledge")
    assert model(body, imports=[document(FACTORIAL, "urn:math")]).evaluate("d") == 24
    with pytest.raises(dmn.InvalidModel, match="Pass it in imports="):
        model(body)


@pytest.mark.parametrize(
    ("logic", "cause"),
    [
        (literal('assert(1, false, "too big")'), "Assertion failed: too big"),
        (literal("for i in 1..1e12 return i"), "steps"),
        (f'<variable name="a" typeRef="number"/>{literal("true")}', "not a valid number"),
        (f"<conditional>{box('if', 1)}</conditional>", "Make it give a boolean"),
        ("", "it has no logic"),
    ],
)
def test_a_failure_blames_the_decision_that_it_happened_in(model, logic, cause):
    with pytest.raises(dmn.DecisionFailed, match=f"^Decision 'a' failed: .*{cause}") as raised:
        model(decision("a", logic) + decision("b", literal("a"), "#a")).evaluate("b")
    assert raised.value.decision_id == "a"


@pytest.mark.parametrize(
    ("body", "problem"),
    [
        (decision("a", "", "#b") + decision("b", "", "#a"), "cycle: a -> b -> a"),
        (decision("a", "", "#gone"), "'#gone', which does not exist"),
        (decision("a", "") * 2, "used twice"),
        (decision("a", '<variable name="a" typeRef="tGone"/>'), "no type 'tGone'"),
        (decision("a", '<functionDefinition kind="Java"/>'), "kind Java are not supported"),
        (
            decision(
                "a", '<literalExpression expressionLanguage="groovy"><text>1</text></literalExpression>'
            ),
            "groovy is not supported",
        ),
    ],
)
def test_a_model_that_cannot_run_is_refused_when_it_is_loaded(model, body, problem):
    with pytest.raises(dmn.InvalidModel, match=problem):
        model(body)
