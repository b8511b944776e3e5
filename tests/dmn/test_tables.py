import pytest
from hypothesis import given
from hypothesis import strategies as st

from leafwork import dmn, feel

RULES = [(["> 0"], ["1"]), (["> 10"], ["3"]), (["> 20"], ["2"]), (["> 30"], ["2"])]
RANKED = "<output><outputValues><text>3, 2, 1</text></outputValues></output>"


def cells(tag, texts):
    return "".join(f"<{tag}><text><![CDATA[{text}]]></text></{tag}>" for text in texts)


def table(attributes, rules, inputs="x", outputs=RANKED):
    columns = "".join(f"<input>{cells('inputExpression', [name])}</input>" for name in inputs)
    rows = "".join(
        f"<rule>{cells('inputEntry', when)}{cells('outputEntry', then)}</rule>" for when, then in rules
    )
    return f'<decision id="d"><decisionTable {attributes}>{columns}{outputs}{rows}</decisionTable></decision>'


@pytest.mark.parametrize(
    ("attributes", "x", "expected"),
    [
        ("", 5, 1),
        ('hitPolicy="FIRST"', 35, 1),
        ('hitPolicy="PRIORITY"', 35, 3),
        ('hitPolicy="RULE ORDER"', 35, [1, 3, 2, 2]),
        ('hitPolicy="OUTPUT ORDER"', 35, [3, 2, 2, 1]),
        ('hitPolicy="COLLECT"', 5, [1]),
        ('hitPolicy="COLLECT" aggregation="SUM"', 35, 8),
        ('hitPolicy="COLLECT" aggregation="MIN"', 35, 1),
        ('hitPolicy="COLLECT" aggregation="MAX"', 35, 3),
        ('hitPolicy="COLLECT" aggregation="COUNT"', 25, 3),
    ],
)
def test_a_hit_policy_picks_the_result_and_no_hit_is_null(model, attributes, x, expected):
    loaded = model(table(attributes, RULES))
    assert loaded.evaluate("d", {"x": x}) == expected
    assert loaded.evaluate("d", {"x": -1}) is None


def test_any_allows_an_overlap_that_agrees(model):
    assert model(table('hitPolicy="ANY"', RULES[2:])).evaluate("d", {"x": 35}) == 2


@pytest.mark.parametrize("policy", ["UNIQUE", "ANY"])
def test_a_forbidden_overlap_names_the_rules(model, policy):
    with pytest.raises(
        dmn.DecisionFailed, match=f"^Decision 'd' failed: rules 1, 2 match, but hit policy {policy}"
    ):
        model(table(f'hitPolicy="{policy}"', RULES)).evaluate("d", {"x": 15})


def test_several_outputs_make_a_context_and_defaults_stand_in_for_no_hit(model):
    outputs = f'<output name="a">{cells("defaultOutputEntry", ["0"])}</output><output name="b"/>'
    loaded = model(table("", [(["1"], ["x + 1", '"one"'])], outputs=outputs))
    assert loaded.evaluate("d", {"x": 1}) == {"a": 2, "b": "one"}
    assert loaded.evaluate("d", {"x": 2}) == {"a": 0, "b": None}


def test_a_value_of_another_type_than_its_columns_fails_where_a_cell_cannot_compare_it(model):
    def typed(name):
        drawn = table(
            'hitPolicy="FIRST"', [(["> 100"], ['"large"']), (["-"], ['"small"'])], outputs="<output/>"
        )
        return model(drawn.replace("<inputExpression>", f'<inputExpression typeRef="{name}">'))

    with pytest.raises(dmn.DecisionFailed, match="""input 'x' is "120", which is not a valid number"""):
        typed("number").evaluate("d", {"x": "120"})
    assert typed("number").evaluate("d", {}) == "small"
    assert typed("string").evaluate("d", {"x": 120}) == "large"


def test_every_fault_of_a_table_is_reported_at_once(model):
    with pytest.raises(dmn.InvalidModel) as raised:
        model(table('hitPolicy="LAST"', [(["> >"], ["1"]), ([], ["1"])]), filename="bad.dmn")
    assert len(raised.value.problems) == 3
    for problem in "rule 2 does not have", "Invalid FEEL at line 1, column 3", "there is no hit policy LAST":
        assert f"bad.dmn: line 1, decision 'd': {problem}" in str(raised.value)


TESTS = st.sampled_from(["-", "1", "2, 3", "< 2", "not(1)", "[1..2]", "null", "x", "? > y"])
VALUES = st.sampled_from([None, 1, 2, 3, "a"])


@given(st.lists(st.tuples(TESTS, TESTS), max_size=70), VALUES, VALUES)
def test_a_table_matches_the_rules_whose_every_cell_passes(model, rows, x, y):
    variables = {"x": x, "y": y}
    loaded = model(table('hitPolicy="COLLECT"', [(row, [n]) for n, row in enumerate(rows)], "xy"))
    passing = [
        n
        for n, (first, second) in enumerate(rows)
        if feel.compile_tests(first)(x, variables) and feel.compile_tests(second)(y, variables)
    ]
    assert loaded.evaluate("d", variables) == (passing or None)
