import decimal
import enum
import subprocess
import sys
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from leafwork import feel
from leafwork.errors import InvalidValue


class Tier(enum.StrEnum):
    GOLD = "gold"


@pytest.mark.parametrize("price", [0.1, Decimal("0.1")])
def test_floats_and_decimals_are_exact_numbers(price):
    assert feel.evaluate("price * count", {"price": price, "count": 3}) == Decimal("0.3")


def test_tuples_enums_and_non_finite_numbers_have_a_meaning():
    assert feel.evaluate("x", {"x": (Tier.GOLD, float("nan"), True)}) == ["gold", None, True]


def test_the_callers_decimal_context_changes_nothing():
    with decimal.localcontext(prec=2):
        assert feel.evaluate("[1000 + 1, sum(1000, 1), -1001]") == [1001, 1001, -1001]


def test_a_foreign_object_is_refused_by_name_but_only_if_it_is_read():
    assert feel.evaluate("1", {"x": object()}) == 1
    with pytest.raises(InvalidValue, match="Variable 'x': FEEL has no value of type object"):
        feel.evaluate("x.a", {"x": object()})


@pytest.mark.parametrize(
    "text", ['"a".__class__', "x.keys", "x.day.isoformat", "abs.by_name", '__import__("os")']
)
def test_python_attributes_are_out_of_reach(text):
    assert feel.evaluate(text, {"x": {"day": date(2024, 1, 1)}}) is None


def test_a_result_shares_nothing_with_the_variables_or_the_next_result():
    variables, expression = {"x": [1]}, feel.compile("{x: x, y: [2]}")
    for value in expression(variables).values():
        value.clear()
    assert expression(variables) == {"x": [1], "y": [2]}


def test_an_expression_is_compiled_once_and_lists_its_names():
    expression = feel.compile("a.b + c")
    assert feel.compile("a.b + c") is expression
    assert expression.names == {"a", "c"}


def test_a_python_function_is_called_by_position_or_by_name():
    def bpmn_error(code, error_message=""):
        return {"code": code, "message": error_message, "retries": 0}

    variables = {"bpmnError": feel.function(bpmn_error)}
    assert feel.evaluate('bpmnError("404").retries + 1', variables) == 1
    assert feel.evaluate('bpmnError(error message: "gone", code: "410").message', variables) == "gone"
    assert feel.evaluate("bpmnError()", variables) is None


def test_json_keeps_every_digit():
    document = '{"a":12345678901234567890.123456789,"b":[100000000000000000000001,null,true]}'
    assert feel.to_json(feel.from_json(document)) == document


def test_plain_values_have_ints_and_iso_strings():
    value = feel.evaluate("[10 / 0.1, 1.50, at, function() 1]", {"at": datetime(2024, 1, 1, tzinfo=UTC)})
    assert repr(feel.to_plain(value)) == "[100, Decimal('1.5'), '2024-01-01T00:00:00Z', None]"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("PT1M30.5S", timedelta(seconds=90.5)),
        ("-P1W", timedelta(days=-7)),
        ("P1Y2M", feel.YearsMonths(14)),
        ("P", None),
        ("P1DT", None),
        ("2024-01-01", None),
    ],
)
def test_durations_are_read_from_iso_8601(text, expected):
    assert feel.parse_duration(text) == expected


@given(
    st.dates()
    | st.times()
    | st.timedeltas(-timedelta(10**8))
    | st.datetimes(timezones=st.none() | st.just(UTC))
)
def test_a_temporal_value_survives_being_written_and_read(value):
    assert feel.parse_temporal(feel.to_plain(value)) == value


@pytest.mark.parametrize(("package", "missing"), [("feel", "lark"), ("dmn", "lxml")])
def test_without_the_extra_an_import_says_how_to_get_it(package, missing):
    program = f"import sys; sys.modules['{missing}'] = None; import leafwork; import leafwork.{package}"
    stderr = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stderr
    assert "pip install '.[models]'" in stderr.splitlines()[-1]


def test_a_number_past_the_range_is_refused_rather_than_null():
    with pytest.raises(InvalidValue, match=r"Variable 'x': .* too large"):
        feel.evaluate("x > 1", {"x": Decimal("1e999999")})
