import pytest
from camunda_orchestration_sdk import models
from camunda_orchestration_sdk.errors import BadRequestError, NotFoundError

PRICES = b"""<definitions xmlns="https://www.omg.org/spec/DMN/20191111/MODEL/" id="prices" name="Prices">
<decision id="discount" name="Discount"><decisionTable>
  <input id="in" label="Total"><inputExpression><text>total</text></inputExpression></input>
  <output id="out" name="rate"/>
  <rule id="low"><inputEntry><text>&lt;= 100</text></inputEntry>
    <outputEntry><text>0</text></outputEntry></rule>
  <rule id="high"><inputEntry><text>>= 100</text></inputEntry>
    <outputEntry><text>0.1</text></outputEntry></rule>
</decisionTable></decision>
<decision id="price" name="Price">
  <informationRequirement><requiredDecision href="#discount"/></informationRequirement>
  <literalExpression><text>{due: total * (1 - discount)}</text></literalExpression>
</decision></definitions>"""


@pytest.fixture
def deployed(camunda):
    return camunda.deploy(("prices.dmn", PRICES))


def decide(camunda, id, **variables):
    request = models.DecisionEvaluationByID.from_dict({"decisionDefinitionId": id, "variables": variables})
    return camunda.evaluate_decision(data=request)


def test_a_decision_comes_with_its_account(camunda, deployed):
    [file], result = deployed.decision_requirements, decide(camunda, "price", total=120)
    assert (result.output, result.failure_message) == ('{"due":108}', None)
    assert (file.decision_requirements_name, result.decision_requirements_id) == ("Prices", "prices")
    assert result.decision_requirements_key == file.decision_requirements_key
    table, literal = result.evaluated_decisions
    assert [each.decision_definition_type for each in (table, literal)] == [
        "DECISION_TABLE",
        "LITERAL_EXPRESSION",
    ]
    [given], [rule] = table.evaluated_inputs, table.matched_rules
    assert (given.input_value, rule.rule_index, rule.evaluated_outputs[0].output_value) == ("120", 2, "0.1")

    by_key = {"decisionDefinitionKey": table.decision_definition_key, "variables": {"total": 5}}
    assert camunda.evaluate_decision(data=models.DecisionEvaluationByKey.from_dict(by_key)).output == "0"
    assert table.decision_definition_key == deployed.decisions[0].decision_definition_key


def test_a_decision_that_fails_is_named(camunda, deployed):
    result = decide(camunda, "price", total=100)
    assert (result.failed_decision_definition_id, result.output) == ("discount", "null")
    assert "UNIQUE" in result.failure_message
    with pytest.raises(NotFoundError, match="Did you mean 'price'"):
        decide(camunda, "prise")


def test_an_expression_is_evaluated_and_a_plain_text_is_not(camunda):
    def value(text):
        request = models.ExpressionEvaluationRequest(
            text, variables=models.ExpressionEvaluationRequestVariables.from_dict({"x": 0.1})
        )
        return camunda.evaluate_expression(data=request).result

    assert (value("=[x + 0.2, y]"), value("x + 1")) == ([0.3, None], "x + 1")
    with pytest.raises(BadRequestError, match="Invalid FEEL"):
        value("=x +")
