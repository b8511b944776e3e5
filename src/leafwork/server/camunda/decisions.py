"""Evaluating decisions and expressions."""

import asyncio
import re

from msgspec import Raw

from leafwork import dmn, feel
from leafwork.gateway import Gateway
from leafwork.gateway.definitions import DecisionFile, DecisionResult, Definition
from leafwork.server.camunda.shapes import TENANT, Document, TenantBody, Variables, as_key, id_or_key

NOT_STORED = "0"  # the key of every evaluation


class DecisionRequest(TenantBody):
    decision_definition_id: str | None = None
    decision_definition_key: str | None = None
    variables: Variables = None


class ExpressionRequest(TenantBody):
    expression: str
    scope_key: str | None = None
    variables: Variables = None


def file_fields(file: DecisionFile) -> Document:
    return {"decisionRequirementsId": file.model.id, "decisionRequirementsKey": str(file.key)}


async def evaluate_decision(gateway: Gateway, body: DecisionRequest) -> Document:
    message = "give either decisionDefinitionId or decisionDefinitionKey."
    decision = id_or_key(body.decision_definition_id, body.decision_definition_key, message)
    result = await gateway.definitions.evaluate_decision(decision, body.variables or {})
    return await asyncio.to_thread(_evaluation, result)  # its values may be large


def _evaluation(result: DecisionResult) -> Document:
    return {
        **_named(result.definition),
        **file_fields(result.file),
        "decisionEvaluationKey": NOT_STORED,
        "decisionInstanceKey": NOT_STORED,
        "output": feel.to_json(result.evaluation.value),
        "failedDecisionDefinitionId": result.failed_decision,
        "failureMessage": result.failure,
        "evaluatedDecisions": [
            {**_named(result.file.decisions[each.id]), **_evaluated(each, number)}
            for number, each in enumerate(result.evaluation.decisions, 1)
        ],
    }


def _named(decision: Definition) -> Document:
    return {
        "decisionDefinitionKey": str(decision.key),
        "decisionDefinitionId": decision.id,
        "decisionDefinitionName": decision.name,
        "decisionDefinitionVersion": decision.version,
        "tenantId": TENANT,
    }


def _evaluated(decision: dmn.EvaluatedDecision, number: int) -> Document:
    return {
        "decisionEvaluationInstanceKey": f"{NOT_STORED}-{number}",
        "decisionDefinitionType": re.sub("(?=[A-Z])", "_", decision.kind).upper(),
        "output": feel.to_json(decision.value),
        "evaluatedInputs": [
            {"inputId": each.id, "inputName": each.name, "inputValue": feel.to_json(each.value)}
            for each in decision.inputs
        ],
        "matchedRules": [_matched(rule) for rule in decision.rules],
    }


def _matched(rule: dmn.MatchedRule) -> Document:
    place = {"ruleId": rule.id, "ruleIndex": rule.number}
    outputs = [
        {"outputId": each.id, "outputName": each.name, "outputValue": feel.to_json(each.value), **place}
        for each in rule.outputs
    ]
    return {**place, "evaluatedOutputs": outputs}


async def evaluate_expression(gateway: Gateway, body: ExpressionRequest) -> Document:
    scope = as_key(body.scope_key) if body.scope_key else None
    result = await gateway.definitions.evaluate_expression(body.expression, body.variables or {}, scope)
    return {"expression": body.expression, "result": Raw(result), "warnings": (), "referencedSecrets": ()}
