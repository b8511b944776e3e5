"""The routes that are served, and the answer to all the others."""

from collections.abc import Awaitable, Callable
from importlib.metadata import version

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route, Router

from leafwork.dmn import DmnError
from leafwork.feel import FeelError
from leafwork.server.camunda import (
    decisions,
    deployments,
    events,
    incidents,
    instances,
    jobs,
    user_tasks,
    variables,
)
from leafwork.server.camunda.shapes import Document
from leafwork.server.messages import json_response
from leafwork.server.service import service_of
from leafwork.store.processes.instances import now

_VERSION = version("leafwork")


async def topology(request: Request) -> Document:
    """One broker with one partition, which is the database. If that is away, the answer is 503."""
    await service_of(request).database.arun(now())
    host, port = request.scope.get("server") or ("", 0)
    partition = {"partitionId": 1, "role": "leader", "health": "healthy", "state": "active"}
    broker = {"nodeId": 0, "brokerId": "0", "host": host, "port": port or 0, "version": _VERSION}
    return {
        "brokers": [{**broker, "partitions": [partition]}],
        "clusterId": None,
        "clusterSize": 1,
        "partitionsCount": 1,
        "replicationFactor": 1,
        "gatewayVersion": _VERSION,
        "lastCompletedChangeId": "-1",
    }


async def unsupported(request: Request) -> None:
    # Not 404, which the clients take for a record that is yet to appear.
    route = f"{request.method} /v2/{request.path_params['rest']}"
    raise HTTPException(501, f"{route} is not supported by Leafwork. docs/from-camunda.md lists what is.")


def _route(methods: str, path: str, handler: Callable[[Request], Awaitable[Document | None]]) -> Route:
    async def serve(request: Request) -> Response:
        try:
            answer = await handler(request)
        except (DmnError, FeelError) as error:
            raise HTTPException(400, str(error)) from None
        return Response(status_code=204) if answer is None else json_response(answer)

    return Route(f"/v2/{path}", serve, methods=methods.split())


ROUTER = Router(
    [
        _route("POST", "jobs/{key}/completion", jobs.complete),
        _route("POST", "jobs/activation", jobs.activate),
        _route("POST", "jobs/{key}/failure", jobs.fail),
        _route("POST", "jobs/{key}/error", jobs.throw),
        _route("PATCH", "jobs/{key}", jobs.update),
        _route("POST", "process-instances", instances.start),
        _route("POST", "process-instances/search", instances.INSTANCES.search),
        _route("GET", "process-instances/{key}", instances.get),
        _route("POST", "process-instances/{key}/cancellation", instances.cancel),
        _route("POST", "messages/publication", events.publish),
        _route("POST", "messages/correlation", events.correlate),
        _route("POST", "signals/broadcast", events.broadcast),
        _route("POST", "user-tasks/search", user_tasks.USER_TASKS.search),
        _route("GET", "user-tasks/{key}", user_tasks.USER_TASKS.get),
        _route("POST", "user-tasks/{key}/assignment", user_tasks.assign),
        _route("DELETE", "user-tasks/{key}/assignee", user_tasks.unassign),
        _route("POST", "user-tasks/{key}/completion", user_tasks.complete),
        _route("POST", "incidents/search", incidents.INCIDENTS.search),
        _route("GET", "incidents/{key}", incidents.INCIDENTS.get),
        _route("POST", "incidents/{key}/resolution", incidents.resolve),
        _route("POST", "variables/search", variables.search),
        _route("PUT", "element-instances/{key}/variables", variables.put),
        _route("POST", "decision-definitions/evaluation", decisions.evaluate_decision),
        _route("POST", "expression/evaluation", decisions.evaluate_expression),
        _route("POST", "deployments", deployments.deploy),
        _route("GET", "topology", topology),
        _route("GET POST PUT PATCH DELETE", "{rest:path}", unsupported),
    ]
)
