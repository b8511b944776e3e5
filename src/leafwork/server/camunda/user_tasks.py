"""Finding, assigning and completing user tasks."""

from collections.abc import Awaitable
from typing import Any

from starlette.requests import Request

from leafwork.errors import ActionRefused, NotFound
from leafwork.server.camunda import filters
from leafwork.server.camunda.searching import Records
from leafwork.server.camunda.shapes import Body, Variables, key_of, read
from leafwork.server.service import service_of
from leafwork.store.processes.process_records import UserTask

USER_TASKS = Records(
    UserTask,
    "user task",
    {
        "userTaskKey": filters.key("id"),
        "name": filters.text("name"),
        "state": filters.state(
            {"CREATED": "open", "COMPLETED": "completed", "CANCELED": "cancelled"},
            never="CREATING ASSIGNING UPDATING COMPLETING CANCELING FAILED",
        ),
        "assignee": filters.text("assignee"),
        "priority": filters.number("priority"),
        "elementId": filters.text("element"),
        "elementInstanceKey": filters.key("element_key"),
        "processInstanceKey": filters.key("instance"),
        "processDefinitionKey": filters.key("definition_key"),
        "processDefinitionId": filters.text("process"),
        "processDefinitionVersion": filters.number("version"),
        "formKey": filters.key("form_key"),
        "creationDate": filters.time("created_at"),
        "completionDate": filters.time("finished_at"),
        "followUpDate": filters.time("follow_up_at"),
        "dueDate": filters.time("due_at"),
    },
    lambda task, lineage: {
        "candidateGroups": task.candidate_groups,
        "candidateUsers": task.candidate_users,
        "customHeaders": task.headers,
        "externalFormReference": task.external_form,
        "processName": lineage.name,
        "businessId": None,
        "tags": (),
    },
    {
        "candidateGroup": filters.member("candidate_groups"),
        "candidateUser": filters.member("candidate_users"),
    },
    by_variables="processInstanceVariables",
)


class Action(Body, kw_only=True):
    lacking = ("action",)  # it is for task listeners
    action: Any = None


class Assignment(Action):
    assignee: str
    allow_override: bool | None = None


class Completion(Action):
    variables: Variables = None


async def _while_open(request: Request, change: Awaitable[None]) -> None:
    """To Camunda's clients, a task that has ended is not there."""
    try:
        await change
    except ActionRefused as refusal:
        if (await service_of(request).app.user_tasks.aget(key_of(request))).open:
            raise
        raise NotFound(str(refusal)) from None


async def assign(request: Request) -> None:
    asked, tasks = await read(request, Assignment), service_of(request).app.user_tasks
    override = asked.allow_override is not False
    await _while_open(request, tasks.aassign(key_of(request), asked.assignee, override=override))


async def unassign(request: Request) -> None:
    await _while_open(request, service_of(request).app.user_tasks.aassign(key_of(request), None))


async def complete(request: Request) -> None:
    asked, tasks = await read(request, Completion), service_of(request).app.user_tasks
    await _while_open(request, tasks.acomplete(key_of(request), asked.variables))
