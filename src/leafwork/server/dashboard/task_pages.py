"""The inbox of user tasks, and one task with its form."""

import asyncio
from collections.abc import Iterator
from decimal import Decimal
from typing import Any, NamedTuple

import msgspec
from starlette.requests import Request
from starlette.responses import Response

from leafwork.gateway import Gateway
from leafwork.gateway.records import Search, UserTask
from leafwork.jobs.names import checked_name
from leafwork.server.dashboard.formats import shown_json
from leafwork.server.dashboard.rendering import page

PAGE = 100
_SUPPORTED_TYPES = ("textfield", "textarea", "number", "checkbox", "select", "radio", "text")
_VALUE_TYPES = {"number": (int, float, Decimal), "checkbox": (bool,)}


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
    def can_show_value(self) -> bool:
        """A control that cannot show its variable's value would submit a different one, unedited."""
        if self.value is None or self.readonly:
            return True
        if self.type in ("select", "radio"):
            return any(self.value == option for option, _ in self.options)
        return type(self.value) in _VALUE_TYPES.get(self.type, (str,))


async def inbox(gateway: Gateway, request: Request, query: InboxQuery) -> Response:
    where: dict[str, Any] = {"open": True}
    if query.assignee:
        where["assignee"] = checked_name(query.assignee, "the assignee")
    if query.group:
        where["candidate_groups"] = {"has": checked_name(query.group, "the group")}
    search = Search(
        UserTask, where, ["-priority", "due_at"], offset=min(max(query.page, 0), 10**6) * PAGE, limit=PAGE
    )
    (tasks, total), now = await asyncio.gather(gateway.records.page(search), gateway.monitoring.now())
    more = search.offset + PAGE < total
    return page(request, "tasks.html", query=query, tasks=tasks, total=total, more=more, now=now)


async def task(gateway: Gateway, request: Request, id: int) -> Response:
    found = await gateway.app.user_tasks.aget(id)
    form, variables, now = await asyncio.gather(
        gateway.app.user_tasks.aform(id), gateway.records.task_variables(id), gateway.monitoring.now()
    )
    values = msgspec.json.Decoder(float_hook=Decimal).decode(variables)
    fields, undrawn = [], []
    for component in _components(form or {}):
        if _can_draw(component) and (field := _field(component, values)).can_show_value:
            fields.append(field)
        elif "key" in component:
            undrawn.append(str(component["key"]))
    shown = shown_json(variables)
    return page(request, "task.html", task=found, fields=fields, undrawn=undrawn, variables=shown, now=now)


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
    return type in _SUPPORTED_TYPES and fixed and "." not in str(component.get("key", ""))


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
