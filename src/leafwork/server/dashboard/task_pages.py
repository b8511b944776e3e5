"""The inbox of user tasks, and one task with its form."""

import asyncio
from collections.abc import Iterator
from decimal import Decimal
from typing import Any, NamedTuple

import msgspec
from starlette.requests import Request
from starlette.responses import Response

from leafwork.jobs.names import checked_name
from leafwork.server.dashboard.formats import shown_json
from leafwork.server.dashboard.rendering import page
from leafwork.server.messages import read_query
from leafwork.server.service import service_of
from leafwork.store.processes import instances
from leafwork.store.processes.process_records import Search, UserTask
from leafwork.store.workers import claims

PAGE = 100
_DRAWN = ("textfield", "textarea", "number", "checkbox", "select", "radio", "text")
_HELD = {"number": (int, float, Decimal), "checkbox": (bool,)}


class InboxQuery(msgspec.Struct):
    assignee: str | None = None
    group: str | None = None
    page: int = 0


class Field(NamedTuple):
    type: str
    key: str
    label: str
    value: Any
    stored: bool  # whether the value is a variable's, and not the form's default
    required: bool
    readonly: bool
    options: list[tuple[str, str]]

    @property
    def holds_its_value(self) -> bool:
        """A control that cannot would send another value back, though nobody changed it."""
        if self.value is None or self.readonly:
            return True
        if self.type in ("select", "radio"):
            return any(self.value == option for option, _ in self.options)
        return type(self.value) in _HELD.get(self.type, (str,))


async def inbox(request: Request) -> Response:
    query, run = read_query(request, InboxQuery), service_of(request).database.arun
    where: dict[str, Any] = {"open": True}
    if query.assignee:
        where["assignee"] = checked_name(query.assignee, "the assignee")
    if query.group:
        where["candidate_groups"] = {"has": checked_name(query.group, "the group")}
    search = Search(
        UserTask, where, ["-priority", "due_at"], offset=min(max(query.page, 0), 10**6) * PAGE, limit=PAGE
    )
    tasks, total, now = await asyncio.gather(run(search.page()), run(search.count()), run(instances.now()))
    return page(
        request,
        "tasks.html",
        query=query,
        tasks=tasks,
        total=total,
        more=search.offset + PAGE < total,
        now=now,
    )


async def task(request: Request) -> Response:
    service = service_of(request)
    found = await service.app.user_tasks.aget(request.path_params["id"])
    form, variables, now = await asyncio.gather(
        service.app.user_tasks.aform(found.id),
        service.database.arun(claims.load_args(found.id)),
        service.database.arun(instances.now()),
    )
    values = msgspec.json.Decoder(float_hook=Decimal).decode(variables)
    fields, undrawn = [], []
    for component in _components(form or {}):
        if _can_draw(component) and (field := _field(component, values)).holds_its_value:
            fields.append(field)
        elif "key" in component:
            undrawn.append(str(component["key"]))
    return page(
        request,
        "task.html",
        task=found,
        fields=fields,
        undrawn=undrawn,
        variables=shown_json(variables),
        now=now,
    )


def _components(parent: dict[str, Any]) -> Iterator[dict[str, Any]]:
    listed = parent.get("components")
    for each in listed if isinstance(listed, list) else ():
        if isinstance(each, dict) and each.get("type") == "group" and not each.get("path"):
            yield from _components(each)
        elif isinstance(each, dict):
            yield {**each, "key": each["path"]} if each.get("path") else each


def _can_draw(component: dict[str, Any]) -> bool:
    """A field whose options or key need more than a plain form has is left to the JSON box."""
    type = component.get("type")
    fixed = type not in ("select", "radio") or isinstance(component.get("values"), list)
    return type in _DRAWN and fixed and "." not in str(component.get("key", ""))


def _field(component: dict[str, Any], variables: dict[str, Any]) -> Field:
    key, rules = str(component.get("key", "")), component.get("validate")
    options = component["values"] if component["type"] in ("select", "radio") else []
    return Field(
        component["type"],
        key,
        str(component.get("label") or component.get("text") or key),
        variables.get(key, component.get("defaultValue")),
        key in variables,
        isinstance(rules, dict) and bool(rules.get("required")),
        component.get("readonly") is True or component.get("disabled") is True,
        [(str(each.get("value")), str(each.get("label"))) for each in options if isinstance(each, dict)],
    )
