"""Deploying BPMN, DMN and form files."""

from collections.abc import AsyncGenerator

from starlette.datastructures import FormData
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import Request

from leafwork.errors import InvalidValue
from leafwork.gateway import Gateway
from leafwork.server.bodies import read_body
from leafwork.server.camunda.decisions import file_fields
from leafwork.server.camunda.shapes import TENANT, Document, check_tenant, unsupported

_KINDS = ("processDefinition", "decisionDefinition", "decisionRequirements", "form", "resource")


async def _read_files(request: Request) -> list[tuple[str, bytes]]:
    form, files = await _read_form(request), []
    try:
        for name, part in form.multi_items():
            if name == "tenantId":
                check_tenant(part)
            elif name != "resources":
                raise unsupported(f"the part {name!r:.80}")
            elif isinstance(part, str):
                raise InvalidValue("each part named `resources` needs a filename.")
            else:
                files.append((part.filename or "", await part.read()))
    finally:
        await form.close()
    return files


async def _read_form(request: Request) -> FormData:
    async def body() -> AsyncGenerator[bytes]:
        yield await read_body(request)

    if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        raise InvalidValue("send the files as multipart/form-data, each in a part named `resources`.")
    try:
        return await MultiPartParser(request.headers, body()).parse()
    except (MultiPartException, ValueError) as error:
        raise InvalidValue(f"the body is not multipart/form-data: {error}") from None


async def deploy(gateway: Gateway, request: Request) -> Document:
    deployment, decision_files = await gateway.definitions.deploy(await _read_files(request))
    entries = [
        _entry(
            "processDefinition",
            processDefinitionKey=str(each.key),
            processDefinitionId=each.id,
            processDefinitionVersion=each.version,
            resourceName=each.filename,
        )
        for each in deployment.processes
    ]
    for first, file in decision_files:
        shared = file_fields(file)
        about = {"decisionRequirementsName": file.model.name, "resourceName": first.filename}
        entries.append(_entry("decisionRequirements", version=first.version, **about, **shared))
        for each in file.decisions.values():
            ids = {"decisionDefinitionKey": str(each.key), "decisionDefinitionId": each.id}
            entries.append(
                _entry("decisionDefinition", name=each.name, version=each.version, **ids, **shared)
            )
    entries += [
        _entry(
            "form", formKey=str(each.key), formId=each.id, version=each.version, resourceName=each.filename
        )
        for each in deployment.forms
    ]
    return {"deploymentKey": str(deployment.key), "deployments": entries, "tenantId": TENANT}


def _entry(kind: str, **fields: object) -> Document:
    return {**dict.fromkeys(_KINDS), kind: {**fields, "tenantId": TENANT}}
