import pytest

from leafwork import dmn

TEXT = """[
  context([{key: "a", value: 1}, {key: "a", value: 2}]),
  context put({a: 1}, ["a", "b"], 2),
  context put({a: null}, ["a", "b"], 2)]"""


@pytest.mark.parametrize(
    ("namespace", "expected"),
    [
        ("http://camunda.org/schema/1.0/dmn", [{"a": 2}, {"a": {"b": 2}}, {"a": {"b": 2}}]),
        ("urn:other", [None, None, {"a": {"b": 2}}]),
    ],
)
def test_only_a_file_for_camunda_overwrites_values_in_contexts(document, namespace, expected):
    body = f'<decision id="d" name="d"><literalExpression><text>{TEXT}</text></literalExpression></decision>'
    assert dmn.load(document(body, namespace)).evaluate("d", {}) == expected
