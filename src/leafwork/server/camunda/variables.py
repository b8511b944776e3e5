"""Finding and setting variables."""

from typing import Any

from starlette.requests import Request

from leafwork.processes.instances import instance_of
from leafwork.processes.settling import settle
from leafwork.server.camunda import filters
from leafwork.server.camunda.searching import Records
from leafwork.server.camunda.shapes import Body, Document, key_of, read
from leafwork.server.messages import read_query
from leafwork.server.service import service_of
from leafwork.store.processes.process_records import Variable

TRUNCATED_AT = 8191

_VARIABLES = Records(
    Variable,
    "variable",
    {
        "variableKey": filters.key("id"),
        "name": filters.text("name"),
        "value": filters.text("value"),
        "scopeKey": filters.key("scope_key"),
        "processInstanceKey": filters.key("instance"),
    },
    lambda variable, lineage: {"isTruncated": False},
)


class Display(Body):
    truncate_values: bool = True


class Change(Body):
    variables: dict[str, Any]
    local: bool | None = None


async def search(request: Request) -> Document:
    display, found = read_query(request, Display), await _VARIABLES.search(request)
    for item in found["items"]:
        if display.truncate_values and len(item["value"]) > TRUNCATED_AT:
            item.update(value=item["value"][:TRUNCATED_AT], isTruncated=True)
    return found


async def put(request: Request) -> None:
    """Answers after the step that sets them, so that a job which is retried next sees them."""
    asked, key, service = await read(request, Change), key_of(request), service_of(request)
    await settle(service.database, instance_of(key))
    await service.app.instances.aset_variables(key, asked.variables, local=bool(asked.local))
    await settle(service.database, instance_of(key))
