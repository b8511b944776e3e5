"""Camunda's REST connector, io.camunda:http-json:1: applies a task's result and error expressions."""

from datetime import timedelta
from typing import Any

from leafwork import feel
from leafwork.bpmn.state import SECRETS_HEADER
from leafwork.builtins import http_call
from leafwork.builtins.hosts import AllowedHosts
from leafwork.builtins.secrets import Secrets
from leafwork.builtins.variables import task_variables
from leafwork.errors import BpmnError, Permanent, Retry
from leafwork.jobs.context import current
from leafwork.model_variables import encode_variables
from leafwork.store.connections.database import Database
from leafwork.store.processes import instances
from leafwork.store.processes.lineage import lineages


async def serve(database: Database, hosts: AllowedHosts) -> dict[str, Any]:
    secrets = Secrets(current().headers.get(SECRETS_HEADER, "").split())
    variables = await database.afollow(task_variables(http_call.FIELDS))
    given = {name: secrets.fill(feel.to_plain(feel.from_json(bytes(raw)))) for name, raw in variables.items()}
    try:
        return await _outcome(database, hosts, given, secrets)
    except feel.FeelError as error:
        failure: Exception = Permanent(str(error))
    except (Permanent, Retry) as error:
        failure = error
    # Raised without its cause, whose text may hold a secret too.
    failure.args = (secrets.hide(str(failure)),)
    raise failure from None


async def _outcome(
    database: Database, hosts: AllowedHosts, given: dict[str, Any], secrets: Secrets
) -> dict[str, Any]:
    headers = current().headers
    try:
        response = secrets.hide(await http_call.call(hosts, given, secrets.add_credential))
    except http_call.CallFailed as failure:
        details = {"response": failure.response} if failure.response else {}
        error = {"code": failure.code, "message": str(failure), "variables": details}
        if (
            ignored := await _apply_error_expression(
                database, {"error": secrets.hide(error) | {"code": failure.code}}
            )
        ) is None:
            raise Retry(str(failure), delay=_duration(headers.get("retryBackoff"))) from None
        return ignored
    result = {name: response} if (name := headers.get("resultVariable")) else {}
    scope = {**response, "response": response}
    if (mapped := _evaluate("resultExpression", scope)) is not None:
        if not isinstance(mapped, dict):
            raise Permanent("the result expression must give a context, such as ={id: response.body.id}.")
        result |= mapped
    ignored = await _apply_error_expression(database, {**scope, **result})
    return result if ignored is None else ignored


def _evaluate(header: str, scope: dict[str, Any]) -> Any:
    text = current().headers.get(header, "").strip().removeprefix("=")
    return feel.to_plain(feel.evaluate(text, scope)) if text else None


def _bpmn_error(code: Any, message: Any = None, variables: Any = None) -> dict[str, Any]:
    return {"errorType": "bpmnError", "code": code, "message": message, "variables": variables}


def _job_error(message: Any, variables: Any = None, retries: Any = 0, backoff: Any = None) -> dict[str, Any]:
    return {
        "errorType": "jobError",
        "message": message,
        "variables": variables,
        "retries": retries,
        "retryBackoff": backoff,
    }


def _ignore_error(variables: Any = None) -> dict[str, Any]:
    return {"errorType": "ignoreError", "variables": variables}


_FUNCTIONS = {
    "bpmnError": feel.function(_bpmn_error),
    "jobError": feel.function(_job_error),
    "ignoreError": feel.function(_ignore_error),
}


async def _apply_error_expression(database: Database, scope: dict[str, Any]) -> dict[str, Any] | None:
    """Raises what the error expression asks for. Gives variables if it says to go on regardless."""
    if not current().headers.get("errorExpression"):
        return None
    found = await database.arun(lineages([current().id]))
    job = {"retries": found[0].retries if found else 0}
    verdict = _evaluate("errorExpression", {"job": job, **scope, **_FUNCTIONS})
    if not verdict:
        return None
    fields = verdict if isinstance(verdict, dict) else {}
    kind, message = fields.get("errorType"), str(fields.get("message") or fields.get("errorMessage") or "")
    variables = fields["variables"] if isinstance(fields.get("variables"), dict) else {}
    if kind == "ignoreError":
        return dict(variables)
    if kind == "jobError":
        if variables:
            await database.arun(instances.set_task_variables(current().id, encode_variables(variables)))
        raise (
            Retry(message, delay=_duration(fields.get("retryBackoff")))
            if fields.get("retries")
            else Permanent(message)
        )
    if code := fields.get("code") or fields.get("errorCode"):
        raise BpmnError(code, message, variables)
    raise Permanent("the error expression must give null, or what bpmnError, jobError or ignoreError gives.")


def _duration(text: str | None) -> timedelta | None:
    value = feel.parse_duration(text) if isinstance(text, str) else None
    return value if isinstance(value, timedelta) else None
