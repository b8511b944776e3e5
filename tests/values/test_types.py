import math
import re
import subprocess
import sys
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Hashable, Iterable
from datetime import UTC, date, datetime, time
from decimal import Decimal
from enum import IntEnum
from fractions import Fraction
from http import HTTPStatus
from ipaddress import IPv4Address
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar
from uuid import UUID
from zoneinfo import ZoneInfo

import annotated_types
import msgspec
import numpy
import pandas
import pydantic
import pytest
import typing_extensions
from django.utils.functional import lazystr
from starlette.datastructures import FormData
from values import classes as c

from leafwork import App, InvalidValue, JobFailed

DAY, NOON = date(2030, 1, 2), datetime(2030, 1, 2, 12)
SKIPPED = datetime(2030, 3, 31, 2, 30, tzinfo=ZoneInfo("Europe/Berlin"))  # the same moment as 03:30


def changed(value, **attributes):
    for name, item in attributes.items():
        setattr(value, name, item)
    return value


UNCHANGED = [
    (c.TrackedParcel, c.TrackedParcel(c.Parcel.Size.SMALL, "a")),
    (c.Envelope, c.Envelope("a", "b")),
    (c.Fee, c.Fee(0)),
    (c.Sms | c.Mail, c.Mail("a")),
    (c.Letter | c.Mail, c.Mail("a")),
    (c.Mail | c.Letter, c.Letter("a")),
    (dict[str, int] | c.Item, c.Item(sku=1)),
    (c.Get | c.Put, c.Put("a")),
    (c.Get, c.Get("a")),
    (list[c.Paid] | list[c.Refunded], [c.Refunded()]),
    (c.Paid | c.Refunded | None, c.Refunded()),
    (Annotated[c.Paid | c.Refunded, pydantic.Field(discriminator="kind")], c.Refunded()),
    (c.Ledger, c.Ledger(entries=[c.Refunded(), c.Paid()])),
    (str | Path, "a.txt"),
    (Path | str, Path("a.txt")),
    (Decimal | int | float, 1.5),
    (c.Tax, c.Tax.LOW),
    (Literal[c.Mode.FAST], c.Mode.FAST),
    (c.Slug, c.Slug("a")),
    (c.Box[date], c.Box(DAY)),
    (c.DateBox[Decimal], c.DateBox(DAY, Decimal(1))),
    (TypeVar("Bound", bound=date), DAY),
    (c.Page[c.Item], c.Page[c.Item](items=[c.Item(sku=1)])),
    (c.Folder, c.Folder("a", c.Folder("b"), [c.Folder("c", below=[c.Folder("d")])])),
    (c.Comment, c.Comment(replies=[c.Comment()])),
    (c.Document, c.Document({"a": [1, {"b": "c"}]})),
    (c.Ticket, c.Ticket(10)),
    (c.Account, c.Account(1, 5)),
    (set[c.Key], {c.Key("a")}),
    (c.Span, c.Span(DAY)),
    (c.Query, {"since": DAY}),
    (c.Outgoing, c.Outgoing(user_id=2)),
    (c.Incoming, c.Incoming(user={"id": 2})),
    (c.Invoice, c.Invoice(netAmount=Decimal("1.10"))),
    (c.Event, c.Event()),
    (c.Stock, c.Stock(1)),
    (c.Row, c.Row(Items=[c.Item(sku=1)])),
    (c.Basket, c.Basket([c.Patch(name="a")], pydantic.HttpUrl("https://example.com/"))),
    (pydantic.RootModel[list[int]], pydantic.RootModel[list[int]]([1])),
    (pydantic.RootModel[str], pydantic.RootModel[str]("a")),
    (pydantic.AwareDatetime | None, NOON.replace(tzinfo=UTC)),
    (Annotated[c.Account, pydantic.Field(description="whose")], c.Account(1)),
    (Annotated[float, annotated_types.MultipleOf(0.1)], 0.3),
    (Iterable[date], [DAY]),
    (Counter[str], Counter("aab")),
    (OrderedDict[str, int], OrderedDict(z=1, a=2)),
    (defaultdict[str, list[date]], defaultdict(list, a=[DAY])),
    (dict[tuple[int, int], bool], {(1, 2): True}),
    (tuple[()], ()),
    (Hashable, "a"),
    (Fraction, Fraction(1, 3)),
    (IPv4Address, IPv4Address("192.0.2.1")),
    (ZoneInfo, ZoneInfo("Europe/Berlin")),
    (pandas.Timestamp, pandas.Timestamp(NOON)),
    (numpy.float32, numpy.float32(0.1)),
    (typing_extensions.TypeVar("Default", default=date), DAY),
    (dict[UUID, date], {UUID(int=1): DAY}),
    (set[c.Filter], {c.Filter()}),
    (c.Filter, c.Filter([1], [2])),
    (c.Range, c.Range("a")),
    (c.Selection, c.Selection()),
    (c.Digest, c.Digest("text")),
    (c.Stamped, c.Stamped()),
    (c.Item | c.Offer, c.Offer(sku=1)),
    (list[c.Text] | list[c.Email], [c.Email(to="a")]),
    (c.Notice, c.Notice(via=c.Email(to="a"))),
    (c.Pet, c.Dog()),
    (c.Payment, c.Payment(amount="19.90", at="2030-01-02T12:00+02:00", note=None)),
]
CONVERTED = [
    (float, numpy.float64(1.5), 1.5),
    (int | None, numpy.int64(1), 1),
    (Any, {"mean": numpy.float64(1.5), "counts": Counter("a")}, {"mean": 1.5, "counts": {"a": 1}}),
    (datetime, pandas.Timestamp(NOON), NOON),
    (datetime, numpy.datetime64(NOON, "ns"), NOON),
    (dict[str, int], OrderedDict(a=1), {"a": 1}),
    (str, c.Mode.FAST, "fast"),
    (Any, c.Mode.FAST, "fast"),
    (dict, {c.Mode.FAST: [HTTPStatus.OK]}, {"fast": [200]}),
    (c.Mode | str, c.Mode.FAST, c.Mode.FAST),
    (c.Mode | str, "fast", c.Mode.FAST),
    (str | c.Mode, c.Mode.FAST, "fast"),
    (datetime, NOON.replace(fold=1), NOON),
    (pydantic.constr(min_length=1), c.Mode.FAST, "fast"),
    (c.Loose, c.Loose(value=c.Mode.FAST), c.Loose(value="fast")),
    (c.Loose, c.Loose(value=numpy.int64(1)), c.Loose(value=1)),
    (c.Page[int], c.Page(items=[1]), c.Page[int](items=[1])),
]


def test_ordinary_values_arrive_equal_and_as_annotated(app, echo):
    cases = [*((annotation, value, value) for annotation, value in UNCHANGED), *CONVERTED]
    handles = app.enqueue_many(echo(annotation).job(value) for annotation, value, _ in cases)
    app.work(drain=True)
    for handle, (_, _, wanted) in zip(handles, cases, strict=True):
        assert (handle.result(), type(handle.result())) == (wanted, type(wanted))


@pytest.mark.parametrize(
    ("annotation", "value", "place", "message"),
    [
        (c.Fee, c.Fee(2), ".amount", "200 would come back as 20000"),
        (c.Login, c.Login(user="a", token="hunter2"), ".token", "not excluded"),
        (c.Order, c.Order(item=c.GiftItem(sku=1, note="a")), ".item", "Annotate it as `GiftItem`"),
        (c.Item, changed(c.Item(sku=1), sku="1"), ".sku", "`str` would come back as `int`"),
        (c.Invoice, changed(c.Invoice(netAmount=1), net=Decimal(-1)), ".netAmount", "greater than 0"),
        (c.Doubled, c.Doubled(n=1), ".n", "2 would come back as 4"),
        (c.Loose, c.Loose(value=[NOON]), ".value[0]", "Annotate it as `datetime`"),
        (c.Loose, c.Loose(value=c.Tax.LOW), ".value", "Annotate it as `Tax`"),
        (c.Loose, c.Loose(value=math.nan), ".value", "JSON has no nan"),
        (c.Loose, c.Loose(value=[App()]), ".value[0]", "`App` would come back as"),
        (pydantic.BaseModel, c.Item(sku=1), "", "a model or a struct of your own"),
        (c.Cat | c.Dog, c.Dog(), "", "a Literal of its own"),
        (c.Filter, c.Filter((1,)), ".ids", "`tuple` would come back as `list`"),
        (c.Filter, c.Filter(more={"a": (1,)}), ".more.a", "convert it to `list`"),
        (c.Range, c.Range("a", (1,)), ".ids", "Annotate it as `tuple`"),
        (c.Selection, c.Selection(ids=(1,)), ".ids", "Annotate it as `tuple`"),
        (c.Box[tuple[int, ...]], c.Box([1]), ".item", "convert it to `tuple`"),
        (dict, FormData([("a", "1"), ("a", "2")]), "", "lists as values"),
        (c.Payment, c.Payment(amount="0.12345678901234567891"), ".amount", "891 would come back as 0.123"),
        (c.Payment, c.Payment(card="hunter2"), ".card", "a serializer"),
        (pydantic.constr(strip_whitespace=True), " a", "", "' a' would come back as 'a'"),
        (dict[datetime, int], {SKIPPED: 1, SKIPPED.replace(hour=3): 2}, "", "two keys that are one"),
        (dict[int, int], {"1": 1}, "", "in a key, Expected `int`"),
        (tuple[int, *tuple[str, ...]], (1, "a"), "", "without `*`"),
        (Any, pandas.DataFrame({"a": [1]}), "", "`to_dict()`"),
        (c.Item, {"sku": 1}, "", "Expected `Item`, got `dict`"),
        (c.Price, c.Price(1), ".cents", "100 would come back as 10000"),
        (c.Ticket, changed(c.Ticket(1), _is_group=True), "._is_group", "Make it a field, with `init=False`"),
        (c.Ticket, changed(c.Ticket(1), seats=0), "", "ValueError: no seats"),
        (c.Mail, changed(c.Mail("a"), note=1), ".note", "Make it a field"),
        (c.Bag, c.Bag("a"), "", "Keep the items in a field"),
        (c.Mail, c.Letter("a"), "", "annotate it as `Mail | Letter`"),
        (c.Box, c.Box(DAY), ".item", "Annotate it as `date`"),
        (c.Query, {"since": DAY, "until": DAY}, "", "has no field 'until'"),
        (c.Box[int] | c.Box[date], c.Box(NOON), ".item", "got `datetime`"),
        (c.Slug | str, "a", "", "`str` would come back as `Slug`"),
        (str | c.Slug, c.Slug("a"), "", "`Slug` would come back as `str`"),
        (list[c.Slug] | list[str], ["a"], "", "would come back as `list[Slug]`"),
        (HTTPStatus, IntEnum("Size", {"BIG": 200}).BIG, "", "Expected `HTTPStatus`, got `Size`"),
        (str | Path, Path("a"), "", "Put `Path` first in the union"),
        (c.Item | c.Open, c.Mail("a"), "", "Expected `Item | Open`, got `Mail`"),
        (pydantic.PositiveInt, -1, "", "Gt(gt=0)"),
        (Annotated[list[int], msgspec.Meta(min_length=1)], [], "", "length >= 1"),
        (Iterable[int], iter([1]), "", "Pass a list"),
        (deque[int], deque([1], 5), "", "maxlen"),
        (c.Parsed, c.Parsed("2030-01-02"), "", "It came from `Parsed.__post_init__`"),
        (c.Tagged, c.Tagged(tags="a,b"), "", "classes.py:"),
        (c.Prefixed, c.Prefixed(id="a-1"), ".id", "It came from `Prefixed.strip_prefix`"),
        (dict, {"subject": lazystr("Hello")}, ".subject", "Pass `str(...)`"),
        (str, lazystr("Hello"), "", "Pass `str(...)`"),
        (int, True, "", "got `bool`"),
        (c.Page[time], c.Page[time](items=[SKIPPED.timetz()]), ".items[0]", "a naive time and the zone"),
        (date, NOON, "", "got `datetime`"),
        (Any, NOON, "", "Annotate it as `datetime`"),
        (Any, {"a": [Decimal(1)]}, ".a[0]", "Annotate it as `Decimal`"),
        (list, [UUID(int=1)], "[0]", "Annotate it as `UUID`"),
        (dict, {1: "a"}, "", "`dict[int, ...]`"),
        (Any, c.Tax.LOW, "", "Annotate it as `Tax`"),
        (Any, c.Span(DAY), "", "Annotate it as `Span`"),
        (Any, c.Item(sku=1), "", "Annotate it as `Item`, or convert it with `model_dump"),
        (Any, numpy.zeros(2), "", "Pass a list"),
        (App, App(), "", "pass an id"),
    ],
    ids=lambda value: value if isinstance(value, str) else type(value).__name__,
)
def test_a_refusal_gives_the_place_and_the_way_out(annotation, value, place, message):
    def take(value): ...

    take.__annotations__ = {"value": annotation}
    with pytest.raises(InvalidValue, match=re.escape(f"at `$.value{place}`")) as refusal:
        App().task(take).job(value)
    assert message in str(refusal.value)
    assert "hunter2" not in str(refusal.value)


def test_unset_fields_stay_unset_unless_their_default_would_give_another_value(app, echo):
    grown, event = c.Patch(), c.Event()
    grown.tags.append("more")
    jobs = [echo(list[c.Patch]).job([c.Patch(email=None), grown]), echo(c.Event).job(event)]
    patches, events = app.enqueue_many(jobs)
    app.work(drain=True)
    written = [{"email": None}, {"tags": ["new", "more"]}]
    assert [patch.model_dump(exclude_unset=True) for patch in patches.result()] == written
    assert jobs[0].args == {"value": written}
    assert (events.result().id, events.result().at) == (event.id, event.at)
    assert event.model_fields_set == grown.model_fields_set == set()


def test_a_field_that_is_set_inside_a_default_model_arrives_set(app, echo):
    profile = c.Profile()
    profile.patch.email = None
    app.enqueue(echo(list[c.Profile]).job([profile, c.Profile()]))
    app.work(drain=True)
    assert [each.model_dump(exclude_unset=True) for each in echo.seen[0]] == [{"patch": {"email": None}}, {}]


def test_a_default_model_that_a_validator_fills_in_keeps_the_senders_values(app, echo):
    tenants = ["the sender's"]

    class Origin(pydantic.BaseModel):
        tenant: str | None = pydantic.Field(None, validate_default=True)

        @pydantic.field_validator("tenant")
        @classmethod
        def fill_in(cls, tenant):
            return tenant or tenants[-1]

    class Command(pydantic.BaseModel):
        origin: Origin = pydantic.Field(default_factory=Origin)

    app.enqueue(echo(Command).job(Command()))
    tenants.append("the worker's")
    app.work(drain=True)
    assert echo.seen[0].origin.tenant == "the sender's"


def test_a_missing_attrs_field_gets_its_converted_default(app, echo):
    app.enqueue(app.job(echo(c.Limits).name, value={}))
    app.work(drain=True)
    assert [(seen.ports, seen.first) for seen in echo.seen] == [((80,), "first port 80")]


def test_a_union_gets_only_the_unset_fields_that_tell_its_members_apart(echo):
    email = c.Email(to="a")
    assert echo(c.Text | c.Email).job(email).args == {"value": {"to": "a", "is_html": False}}
    assert echo(c.Notice).job(c.Notice(via=email)).args == {"value": {"via": {"to": "a", "is_html": False}}}
    assert echo(c.Email).job(email).args == {"value": {"to": "a"}}


def test_settings_arrive_as_sent_whatever_the_environment_of_the_worker(app, echo, monkeypatch):
    settings = c.Settings(region="eu")
    app.enqueue(echo(c.Settings).job(settings))
    monkeypatch.setenv("SHOP_REGION", "us")
    monkeypatch.setenv("SHOP_PATCH__NAME", "other")
    app.work(drain=True)
    assert echo.seen == [settings]


def test_a_tree_whose_nodes_set_their_childrens_parent_is_read_back_once(app, echo):
    tree = c.Section([c.Section([c.Section([c.Section([])])])])
    built = c.Section.built
    job = echo(c.Section).job(tree)
    assert c.Section.built - built == 4
    app.enqueue(job)
    app.work(drain=True)
    assert echo.seen == [tree]
    assert echo.seen[0].below[0].parent is echo.seen[0]


def test_an_unknown_field_fails_the_attempt_unless_its_own_class_asks_to_ignore_it(app, echo):
    failing = [
        (c.Item, {"sku": 1, "dry_run": True}),
        (c.Order, {"item": {"sku": 1, "dry_run": True}}),
        (c.Open, {"item": {"sku": 1, "dry_run": True}}),
        (c.Closed, {"open": {}, "dry_run": True}),
        (c.Closed, {"open": {}, "mail": {"address": "a", "dry_run": True}}),
        (list[c.Mail], [{"address": "a", "dry_run": True}]),
        (c.Sms | c.Mail, {"address": "a", "dry_run": True}),
        (c.Account, {"id": 1, "dry_run": True}),
        (c.Put, {"theKey": "a", "dry_run": True}),
        (c.Query, {"since": "2030-01-02", "dry_run": True}),
        (c.Row, {"Items": [], "dry_run": True}),
        (c.Row, {"Items": [{"sku": 1, "dry_run": True}]}),
        (c.Stock, {"count": 1, "dry_run": True}),
    ]
    passing = [(c.Closed, {"open": {"dry_run": True}}), (c.Tolerant, {"n": 1, "dry_run": True})]
    handles = app.enqueue_many(app.job(echo(hint).name, value=value) for hint, value in failing + passing)
    app.work(drain=True)
    for handle in handles[: len(failing)]:
        with pytest.raises(JobFailed, match=r"dry_run.* at `\$.value.*ignore unknown fields"):
            handle.result()
    assert [handle.result() for handle in handles[len(failing) :]] == [c.Closed(open=c.Open()), c.Tolerant(1)]


def test_an_unknown_item_of_a_named_tuple_is_reported_with_its_place(app, echo):
    handle = app.enqueue(app.job(echo(c.Span).name, value=["2030-01-02", 1, True]))
    app.work(drain=True)
    with pytest.raises(JobFailed, match=r"at `\$.value`.*ignore unknown fields"):
        handle.result()


def test_constraints_and_validators_hold_for_what_other_senders_stored(app, echo):
    cases = [
        (pydantic.PositiveInt, -1),
        (c.Stock, {"count": 0}),
        (c.Account, {"id": 0}),
        (c.Ticket, {"seats": 0}),
    ]
    handles = app.enqueue_many(app.job(echo(hint).name, value=value) for hint, value in cases)
    app.work(drain=True)
    assert [handle.status().state for handle in handles] == ["dead"] * 4
    assert echo.seen == []


def test_no_optional_library_is_imported_for_a_program_that_does_not_use_it():
    program = """
import dataclasses, sys, leafwork
Point = dataclasses.make_dataclass("Point", [("x", float | str)])
@leafwork.App().task
def take(points: list[Point], more): ...
take.job([Point(1)], {"a": range(1).stop})
print(*{"pydantic", "attr", "attrs", "numpy", "annotated_types"} & sys.modules.keys())
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "\n"
