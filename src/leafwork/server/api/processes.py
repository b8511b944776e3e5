"""What an operator does to instances, incidents and user tasks."""

from typing import Annotated, Any

from msgspec import Meta, field
from starlette.requests import Request

from leafwork.server.api.endpoints import Endpoint
from leafwork.server.api.operations import Done
from leafwork.server.api.shapes import Input, Name
from leafwork.server.messages import read_json
from leafwork.server.service import service_of


class Variables(Input):
    variables: dict[str, Any] = field(default_factory=dict)


class Start(Variables):
    version: Annotated[int, Meta(ge=1)] | None = None
    unique: Name | None = None


class Change(Variables):
    local: bool = False


class Resolution(Input):
    retries: Annotated[int, Meta(ge=1)] | None = None


class Assignment(Input):
    assignee: Name | None = None


async def start_instance(request: Request) -> Done:
    """Start an instance of a deployed process. It is a job, whose result is its final variables."""
    start = await read_json(request, Start, exact=True)
    app, process = service_of(request).app, request.path_params["name"]
    handle = await app.astart(process, start.variables, version=start.version, unique=start.unique)
    return Done(str(handle.id))


async def set_variables(request: Request) -> Done:
    """Set variables from an instance's id or an active element's key."""
    change = await read_json(request, Change, exact=True)
    await service_of(request).app.instances.aset_variables(
        request.path_params["id"], change.variables, local=change.local
    )
    return Done()


async def resolve_incident(request: Request) -> Done:
    """Have the token of an incident try again."""
    retries = (await read_json(request, Resolution)).retries
    await service_of(request).app.incidents.aresolve(request.path_params["id"], retries=retries)
    return Done()


async def assign_user_task(request: Request) -> Done:
    """Give a user task to somebody, or to nobody."""
    assignee = (await read_json(request, Assignment)).assignee
    await service_of(request).app.user_tasks.aassign(request.path_params["id"], assignee)
    return Done()


async def complete_user_task(request: Request) -> Done:
    """Complete a user task with variables."""
    variables = (await read_json(request, Variables, exact=True)).variables
    await service_of(request).app.user_tasks.acomplete(request.path_params["id"], variables)
    return Done()


ENDPOINTS = [
    Endpoint("POST", "/processes/{name:path}/start", start_instance, Done, body=Start),
    Endpoint("POST", "/instances/{id}/variables", set_variables, Done, body=Change),
    Endpoint("POST", "/incidents/{id}/resolve", resolve_incident, Done, body=Resolution),
    Endpoint("POST", "/user-tasks/{id}/assign", assign_user_task, Done, body=Assignment),
    Endpoint("POST", "/user-tasks/{id}/complete", complete_user_task, Done, body=Variables),
]
