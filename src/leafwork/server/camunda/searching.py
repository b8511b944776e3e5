"""One description of each sort of record, from which its responses, filters and orders are all made."""

import base64
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, Generic, Literal, TypeVar

import msgspec
from msgspec import Meta

from leafwork.errors import InvalidValue
from leafwork.gateway import Gateway
from leafwork.gateway.bounds import RecordsPerPage, checked
from leafwork.gateway.records import Incident, Instance, Lineage, Search, UserTask, Variable
from leafwork.server.camunda import filters
from leafwork.server.camunda.filters import Field
from leafwork.server.camunda.shapes import TENANT, Body, Document, check_tenant, unsupported

R = TypeVar("R", Instance, Incident, UserTask, Variable)

# The fields of a record that belongs to one element of an instance.
ELEMENT_FIELDS = {
    "elementId": filters.text("element"),
    "elementInstanceKey": filters.key("element_key"),
    "processInstanceKey": filters.key("instance"),
    "processDefinitionKey": filters.key("definition_key"),
    "processDefinitionId": filters.text("process"),
}


class Sort(Body):
    field: str
    order: Literal["ASC", "DESC", "asc", "desc"] = "ASC"


class Page(Body):
    limit: RecordsPerPage = 100
    offset: Annotated[int, Meta(ge=0, lt=2**31)] = msgspec.field(default=0, name="from")
    after: str | None = None
    before: str | None = None

    def __post_init__(self) -> None:
        if sum(map(bool, (self.offset, self.after, self.before))) > 1:
            raise InvalidValue("give only one of from, after and before")


class Query(Body):
    filter: dict[str, Any] | None = None
    sort: Annotated[list[Sort], Meta(max_length=10)] | None = None
    page: Page | None = None


class VariableFilter(Body):
    name: str
    value: Any


@dataclass(frozen=True)
class RecordMapping(Generic[R]):
    record: type[R]
    fields: Mapping[str, Field]  # each is written, and can be filtered and sorted by
    extra_fields: Callable[[R, Lineage], Document] = lambda record, lineage: {}  # these are only written
    filters: Mapping[str, Field] = field(default_factory=dict)  # these can only be filtered by
    by_variables: str | None = None  # the filter on the variables of a record's instance

    async def get(self, gateway: Gateway, key: int) -> Document:
        return self._document(*await gateway.records.get(self.record, key))

    async def search(self, gateway: Gateway, body: Query) -> Document:
        page, order = body.page or Page(), self._order(body.sort or [])
        where = await self._where(gateway, body.filter or {})
        after = _id_in(cursor) if (cursor := page.after or page.before) else None
        search = Search(
            self.record, where, order, after, page.offset, page.limit, backwards=bool(page.before)
        )
        found, total = await gateway.records.page(search)
        return {
            "items": [self._document(*each) for each in await gateway.records.with_lineages(found)],
            "page": {
                "totalItems": total,
                "hasMoreTotalItems": False,
                "startCursor": _cursor(found[0].id) if found else None,
                "endCursor": _cursor(found[-1].id) if found else None,
            },
        }

    def _order(self, sorts: list[Sort]) -> list[str]:
        for sort in sorts:
            if sort.field not in (*self.fields, "tenantId"):
                raise unsupported(f"sorting by `{sort.field}`", f"Use one of {', '.join(self.fields)}.")
        return [
            "-" * (sort.order.upper() == "DESC") + self.fields[sort.field].column
            for sort in sorts
            if sort.field in self.fields
        ]

    async def _where(self, gateway: Gateway, filter: dict[str, Any]) -> dict[str, dict[str, Any]]:
        known, where = {**self.fields, **self.filters}, dict[str, dict[str, Any]]()
        for name, wanted in filter.items():
            if wanted is None or name == self.by_variables or (wanted == [] and name not in known):
                continue
            if name == "tenantId":
                check_tenant(None if wanted == {"$eq": TENANT} else wanted)
            elif name in known:
                where[known[name].column] = known[name].conditions(name, wanted)
            else:
                raise unsupported(f"the filter `{name}`", f"Use one of {', '.join(known)}.")
        by_variables = filter.get(self.by_variables or "") or []
        for wanted in checked(by_variables, list[VariableFilter], "the filter on variables"):
            conditions = where.setdefault(self.fields["processInstanceKey"].column, {})
            variable = {
                part: filters.text(part).conditions(part, getattr(wanted, part)) for part in ("name", "value")
            }
            matches = await gateway.records.instances_with_variable(wanted.name, variable)
            conditions["in"] = matches.intersection(conditions.get("in", matches))
        return where

    def _document(self, record: R, lineage: Lineage) -> Document:
        fields = {name: each.write(getattr(record, each.column)) for name, each in self.fields.items()}
        shared = {"tenantId": TENANT, "rootProcessInstanceKey": str(lineage.root)}
        return fields | shared | self.extra_fields(record, lineage)


def _cursor(id: int) -> str:
    return base64.b64encode(id.to_bytes(8)).decode()


def _id_in(cursor: str) -> int:
    try:
        id = int.from_bytes(base64.b64decode(cursor, validate=True))
        if id < 2**63 and _cursor(id) == cursor:
            return id
    except ValueError:
        pass
    raise InvalidValue(f"{cursor!r:.80} is not a cursor. Send the startCursor or endCursor of a page.")
