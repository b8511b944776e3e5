"""One description of each sort of record, from which its answers, filters and orders are all made."""

import base64
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, Generic, Literal, TypeVar

import msgspec
from msgspec import Meta
from starlette.requests import Request

from leafwork.errors import InvalidValue
from leafwork.processes.searching import one
from leafwork.server.camunda import filters
from leafwork.server.camunda.filters import Field
from leafwork.server.camunda.shapes import TENANT, Body, Document, check_tenant, key_of, read, unsupported
from leafwork.server.service import service_of
from leafwork.store.operation import Plan
from leafwork.store.processes.lineage import Lineage, lineages
from leafwork.store.processes.process_records import Incident, Instance, Search, UserTask, Variable

R = TypeVar("R", Instance, Incident, UserTask, Variable)

MAX_PAGE = 10_000
MAX_MATCHES = 10_000  # of a filter on variables


class Sort(Body):
    field: str
    order: Literal["ASC", "DESC", "asc", "desc"] = "ASC"


class Page(Body):
    limit: Annotated[int, Meta(ge=0, le=MAX_PAGE)] = 100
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
class Records(Generic[R]):
    record: type[R]
    noun: str
    fields: Mapping[str, Field]  # each is written, and can be filtered and sorted by
    rest: Callable[[R, Lineage], Document]  # the fields that are only written
    filters: Mapping[str, Field] = field(default_factory=dict)
    by_variables: str | None = None  # the filter on the variables of a record's instance

    async def get(self, request: Request) -> Document:
        def plan() -> Plan[Document]:
            record = yield from one(self.record, key_of(request), self.noun)
            # If it was pruned in between, looking again says so.
            return next(iter((yield from self._written([record]))), None) or (yield from plan())

        return await service_of(request).database.afollow(plan())

    async def search(self, request: Request) -> Document:
        return await service_of(request).database.afollow(self._search(await read(request, Query)))

    def _search(self, query: Query) -> Plan[Document]:
        page, order = query.page or Page(), self._order(query.sort or [])
        search = Search(self.record, (yield from self._where(query.filter or {})), order, limit=page.limit)
        if cursor := page.after or page.before:
            search = replace(search, after=_id_in(cursor), backwards=bool(page.before))
            if order and not (yield Search(self.record, {"id": search.after}).count()):
                raise InvalidValue(f"the cursor's {self.noun} is gone. Start again from the first page.")
        found = (yield replace(search, offset=page.offset).page())[:: -1 if page.before else 1]
        is_all = not (cursor or page.offset) and len(found) < page.limit
        return {
            "items": (yield from self._written(found)),
            "page": {
                "totalItems": len(found) if is_all else (yield search.count()),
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

    def _where(self, filter: dict[str, Any]) -> Plan[dict[str, dict[str, Any]]]:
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
        for wanted in _variable_filters(filter.get(self.by_variables or "") or []):
            conditions = where.setdefault(self.fields["processInstanceKey"].column, {})
            matches = yield from _instances_with(wanted)
            conditions["in"] = matches.intersection(conditions.get("in", matches))
        return where

    def _written(self, records: list[R]) -> Plan[list[Document]]:
        column = self.fields["processInstanceKey"].column
        instances = list({getattr(record, column) for record in records})
        found = {each.job: each for each in (yield lineages(instances))} if records else {}
        return [
            {name: each.write(getattr(record, each.column)) for name, each in self.fields.items()}
            | {"tenantId": TENANT, "rootProcessInstanceKey": str(lineage.root)}
            | self.rest(record, lineage)
            for record in records
            if (lineage := found.get(getattr(record, column)))
        ]


def _variable_filters(given: object) -> list[VariableFilter]:
    try:
        return msgspec.convert(given, list[VariableFilter])
    except msgspec.ValidationError as error:
        raise InvalidValue(f"in the filter on variables: {error}") from None


def _instances_with(wanted: VariableFilter) -> Plan[set[int]]:
    where = {
        column: filters.text(column).conditions(column, getattr(wanted, column))
        for column in ("name", "value")
    }
    found = yield Search(Variable, where, limit=MAX_MATCHES + 1).page()
    if len(found) > MAX_MATCHES:
        raise InvalidValue(f"over {MAX_MATCHES:,} variables pass the filter on {wanted.name!r}. Narrow it.")
    return {variable.instance for variable in found}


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
