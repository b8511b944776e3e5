"""Camunda's REST connector, io.camunda:http-json:1: what a model's headers make of a call's outcome."""

import os
import re
from datetime import timedelta
from typing import Any

from leafwork import feel
from leafwork.builtins import http_call
from leafwork.builtins.hosts import AllowedHosts
from leafwork.builtins.variables import task_variables
from leafwork.errors import BpmnError, Permanent, Retry
from leafwork.jobs import built_in
from leafwork.jobs.context import current
from leafwork.store.database import Database

SECRET_PREFIX = "LEAFWORK_SECRET_"

_SECRET = re.compile(r"\{\{\s*secrets\.([\w./-]+)\s*\}\}|\Asecrets\.([\w./-]+)\Z")


class _Secrets:
    """Only those that the task's own mappings name are filled in, so that no process data can ask for one."""

    def __init__(self) -> None:
        self._named = current().headers.get(built_in.SECRETS_HEADER, "").split()
        self.used: set[str] = set()

    def fill(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self.fill(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.fill(item) for item in value]
        return _SECRET.sub(self._read, value) if isinstance(value, str) else value

    def _read(self, found: re.Match[str]) -> str:
        if (name := found[1] or found[2]) not in self._named:
            return found[0]
        if (secret := os.environ.get(SECRET_PREFIX + name)) is None:
            raise Permanent(
                f"the worker has no secret {name!r}. Set {SECRET_PREFIX}{name} in its environment."
            )
        self.used.add(secret)
        return secret

    def hide(self, text: str) -> str:
        for secret in filter(None, self.used):
            text = text.replace(secret, "***")
        return text


async def serve(database: Database, hosts: AllowedHosts) -> dict[str, Any]:
    secrets = _Secrets()
    variables = await database.afollow(task_variables(http_call.FIELDS))
    given = {name: secrets.fill(feel.to_plain(feel.from_json(bytes(raw)))) for name, raw in variables.items()}
    try:
        return await _outcome(hosts, given)
    except feel.FeelError as error:
        failure: Exception = Permanent(str(error))
    except (Permanent, Retry) as error:
        failure = error
    # Raised apart from its cause, whose text may hold a secret too.
    failure.args = (secrets.hide(str(failure)),)
    raise failure from None


async def _outcome(hosts: AllowedHosts, given: dict[str, Any]) -> dict[str, Any]:
    headers = current().headers
    try:
        response = await http_call.call(hosts, given)
    except http_call.CallFailed as failure:
        details = {"response": failure.response} if failure.response else {}
        error = {"code": failure.code, "message": str(failure), "variables": details}
        if (ignored := _judge({"error": error})) is None:
            raise Retry(str(failure), delay=_duration(headers.get("retryBackoff"))) from None
        return ignored
    result = {name: response} if (name := headers.get("resultVariable")) else {}
    scope = {**response, "response": response}
    if (mapped := _evaluate("resultExpression", scope)) is not None:
        if not isinstance(mapped, dict):
            raise Permanent("the result expression must give a context, such as ={id: response.body.id}.")
        result |= mapped
    ignored = _judge({**scope, **result})
    return result if ignored is None else ignored


def _evaluate(header: str, scope: dict[str, Any]) -> Any:
    text = current().headers.get(header, "").strip().removeprefix("=")
    return feel.to_plain(feel.evaluate(text, scope)) if text else None


def _bpmn_error(code: Any, message: Any = None, variables: Any = None) -> dict[str, Any]:
    return {"errorType": "bpmnError", "code": code, "message": message, "variables": variables}


def _job_error(message: Any, variables: Any = None, retries: Any = 0, backoff: Any = None) -> dict[str, Any]:
    return {"errorType": "jobError", "message": message, "retries": retries, "retryBackoff": backoff}


def _ignore_error(variables: Any = None) -> dict[str, Any]:
    return {"errorType": "ignoreError", "variables": variables}


_FUNCTIONS = {
    "bpmnError": feel.function(_bpmn_error),
    "jobError": feel.function(_job_error),
    "ignoreError": feel.function(_ignore_error),
}


def _judge(scope: dict[str, Any]) -> dict[str, Any] | None:
    """Raises what the error expression asks for. Gives variables if it says to go on regardless."""
    verdict = _evaluate("errorExpression", {**scope, **_FUNCTIONS})
    if not verdict:
        return None
    fields = verdict if isinstance(verdict, dict) else {}
    kind, message = fields.get("errorType"), str(fields.get("message") or fields.get("errorMessage") or "")
    variables = fields["variables"] if isinstance(fields.get("variables"), dict) else {}
    if kind == "ignoreError":
        return dict(variables)
    if kind == "jobError":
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
