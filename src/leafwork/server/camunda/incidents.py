"""Finding and resolving incidents."""

from leafwork.gateway import Gateway
from leafwork.gateway.records import Incident
from leafwork.server.camunda import filters
from leafwork.server.camunda.searching import ELEMENT_FIELDS, RecordMapping
from leafwork.server.camunda.shapes import Body

INCIDENTS = RecordMapping(
    Incident,
    {
        "incidentKey": filters.key("id"),
        "state": filters.state({"ACTIVE": "open", "RESOLVED": "resolved"}, never="MIGRATED PENDING UNKNOWN"),
        "errorType": filters.text("kind"),
        "errorMessage": filters.text("message"),
        "creationTime": filters.time("created_at"),
        "jobKey": filters.key("job"),
        **ELEMENT_FIELDS,
    },
)


async def resolve(gateway: Gateway, key: int, body: Body) -> None:
    await gateway.instances.resolve_incident(key)
