"""Finding and resolving incidents."""

from starlette.requests import Request

from leafwork.errors import ActionRefused, NotFound
from leafwork.processes.searching import one
from leafwork.server.camunda import filters
from leafwork.server.camunda.searching import Records
from leafwork.server.camunda.shapes import Body, key_of, read
from leafwork.server.service import service_of
from leafwork.store.processes.process_records import Incident

INCIDENTS = Records(
    Incident,
    "incident",
    {
        "incidentKey": filters.key("id"),
        "state": filters.state({"ACTIVE": "open", "RESOLVED": "resolved"}, never="MIGRATED PENDING UNKNOWN"),
        "errorType": filters.text("kind"),
        "errorMessage": filters.text("message"),
        "creationTime": filters.time("created_at"),
        "jobKey": filters.key("job"),
        "elementId": filters.text("element"),
        "elementInstanceKey": filters.key("element_key"),
        "processInstanceKey": filters.key("instance"),
        "processDefinitionKey": filters.key("definition_key"),
        "processDefinitionId": filters.text("process"),
    },
    lambda incident, lineage: {},
)


async def resolve(request: Request) -> None:
    await read(request, Body)
    id, service = key_of(request), service_of(request)
    incident = await service.database.afollow(one(Incident, id, "incident"))
    if incident.state == "resolved":
        raise NotFound(f"incident {id} is resolved already.")
    if incident.kind == "JOB_NO_RETRIES" and not incident.retries_set:
        raise ActionRefused(f"job {incident.job} has no retries left. Update its retries first.")
    await service.app.incidents.aresolve(id)
