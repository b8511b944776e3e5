"""Evaluating decisions and expressions."""

import asyncio
import re
from typing import NamedTuple

from msgspec import Raw
from starlette.requests import Request

from leafwork import dmn, feel
from leafwork.errors import InvalidValue
from leafwork.processes import expressions, library
from leafwork.processes.instances import instance_of
from leafwork.processes.settling import settle
from leafwork.server.camunda.shapes import TENANT, Document, TenantBody, Variables, as_key, read
from leafwork.server.service import service_of
from leafwork.store.operation import Plan
from leafwork.store.processes.definitions import Definition
from leafwork.store.processes.process_records import ListedDefinition, Search

NOT_STORED = "0"  # the key of every evaluation


class DecisionRequest(TenantBody):
    decision_definition_id: str | None = None
    decision_definition_key: str | None = None
    variables: Variables = None


class ExpressionRequest(TenantBody):
    expression: str
    scope_key: str | None = None
    variables: Variables = None


class Requirements(NamedTuple):
    """A DMN file. It has no key of its own, and goes by that of its first decision."""

    model: dmn.Model
    decisions: dict[str, Definition]
    fields: Document


def requirements_of(decision: Definition) -> Plan[Requirements]:
    model = yield from library.decisions(decision)
    where = {"kind": "decision", "digest": decision.digest}
    found = yield Search(ListedDefinition, where, limit=None).page()
    # A file may have been deployed several times, with other versions in between.
    found.sort(key=lambda each: each.deployment == decision.deployment)
    decisions = {each.id: each for each in found}
    key = decisions[model.decisions[0].id].key
    return Requirements(
        model, decisions, {"decisionRequirementsId": model.id, "decisionRequirementsKey": str(key)}
    )


async def evaluate_decision(request: Request) -> Document:
    asked = await read(request, DecisionRequest)
    id, key = asked.decision_definition_id, asked.decision_definition_key
    if bool(id) == bool(key):
        raise InvalidValue("give either decisionDefinitionId or decisionDefinitionKey.")
    plan = _decide(id or as_key(key or ""), asked.variables or {})
    return await asyncio.to_thread(service_of(request).database.follow, plan)


def _decide(which: str | int, variables: Document) -> Plan[Document]:
    definition = yield from library.find("decision", which)
    model, decisions, shared = yield from requirements_of(definition)
    failed = failure = None
    try:
        evaluation = model.explain(definition.id, variables)
    except dmn.DecisionFailed as error:
        evaluation, failed, failure = dmn.Evaluation(None, []), error.decision_id or definition.id, str(error)
    return {
        **_named(definition),
        **shared,
        "decisionEvaluationKey": NOT_STORED,
        "decisionInstanceKey": NOT_STORED,
        "output": feel.to_json(evaluation.value),
        "failedDecisionDefinitionId": failed,
        "failureMessage": failure,
        "evaluatedDecisions": [
            {**_named(decisions[each.id]), **_account(each, number)}
            for number, each in enumerate(evaluation.decisions, 1)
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


def _account(decision: dmn.EvaluatedDecision, number: int) -> Document:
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


async def evaluate_expression(request: Request) -> Document:
    asked, database = await read(request, ExpressionRequest), service_of(request).database
    scope = as_key(asked.scope_key) if asked.scope_key else None
    if scope is not None:
        await settle(database, instance_of(scope))
    result = await asyncio.to_thread(database.follow, _value(asked.expression, asked.variables or {}, scope))
    return {"expression": asked.expression, "result": Raw(result), "warnings": (), "referencedSecrets": ()}


def _value(text: str, variables: Document, scope: int | None) -> Plan[str]:
    """As in a model, a text without a leading = stands for itself."""
    if not text.startswith("="):
        return feel.to_json(text)
    expression = feel.compile(text[1:], variables)
    seen = {} if scope is None else (yield from expressions.visible(scope, expression.names))
    return feel.to_json(expression(seen | variables))
