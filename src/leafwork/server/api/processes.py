"""What an operator does to instances, incidents and user tasks."""

from decimal import Decimal
from typing import Annotated, Any

import msgspec
from msgspec import Meta
from starlette.requests import Request

from leafwork.errors import InvalidValue
from leafwork.server.api.endpoints import Endpoint
from leafwork.server.api.operations import Done
from leafwork.server.api.shapes import Input, Name
from leafwork.server.messages import read_json
from leafwork.server.service import service_of

_exactly = msgspec.json.Decoder(float_hook=Decimal).decode


class Variables(Input):
    variables: dict[str, msgspec.Raw] = msgspec.field(default_factory=dict)

    def values(self) -> dict[str, Any]:
        """A number keeps all of its digits, as it does in FEEL."""
        try:
            return {name: _exactly(value) for name, value in self.variables.items()}
        except (ValueError, ArithmeticError, RecursionError) as error:
            raise InvalidValue(f"the variables cannot be read: {error}") from None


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
    start: Start = await read_json(request, Start, lambda body: body)
    app, process = service_of(request).app, request.path_params["name"]
    return Done(
        str((await app.astart(process, start.values(), version=start.version, unique=start.unique)).id)
    )


async def set_variables(request: Request) -> Done:
    """Set variables from an instance's id or an active element's key."""
    change: Change = await read_json(request, Change, lambda body: body)
    await service_of(request).app.instances.aset_variables(
        request.path_params["id"], change.values(), local=change.local
    )
    return Done()


async def resolve_incident(request: Request) -> Done:
    """Have the token of an incident try again."""
    retries = await read_json(request, Resolution, lambda body: body.retries)
    await service_of(request).app.incidents.aresolve(request.path_params["id"], retries=retries)
    return Done()


async def assign_user_task(request: Request) -> Done:
    """Give a user task to somebody, or to nobody."""
    assignee = await read_json(request, Assignment, lambda body: body.assignee)
    await service_of(request).app.user_tasks.aassign(request.path_params["id"], assignee)
    return Done()


async def complete_user_task(request: Request) -> Done:
    """Complete a user task with variables."""
    variables = await read_json(request, Variables, Variables.values)
    await service_of(request).app.user_tasks.acomplete(request.path_params["id"], variables)
    return Done()


ENDPOINTS = [
    Endpoint("POST", "/processes/{name:path}/start", start_instance, Done, body=Start),
    Endpoint("POST", "/instances/{id}/variables", set_variables, Done, body=Change),
    Endpoint("POST", "/incidents/{id}/resolve", resolve_incident, Done, body=Resolution),
    Endpoint("POST", "/user-tasks/{id}/assign", assign_user_task, Done, body=Assignment),
    Endpoint("POST", "/user-tasks/{id}/complete", complete_user_task, Done, body=Variables),
]
