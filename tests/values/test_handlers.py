import functools
import sys
import types
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from typing import Annotated, Any, Literal

import pydantic
import pytest
from typing_extensions import TypeAliasType, Unpack
from values import classes as c

from leafwork import App, ConfigurationError, InvalidValue, Job, JobFailed, Results, Tree

DAY = date(2030, 1, 2)


def report(region: str, day: "date") -> str:
    return f"{region} {day:%d}"


async def areport(region: str, day: "date") -> str:
    return report(region, day)


@dataclass
class Reporter:
    region: str

    def __call__(self, day: "date") -> str:
        return report(self.region, day)

    async def later(self, day: "date") -> str:
        return self(day)


class AsyncReporter:
    async def __call__(self, day: "date") -> str:
        return report("eu", day)


def locked(function):
    @functools.wraps(function)
    def wrapper(key, *args, **kwargs):
        return function(key, *args, **kwargs)

    return wrapper


def audited(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        assert kwargs["day"] == DAY
        return function(*args, **kwargs)

    return wrapper


def daily(day: "date") -> str:
    return report("eu", day)


def test_any_callable_can_be_a_task(app):
    handlers = [
        functools.partial(report, "eu"),
        functools.partial(areport, "eu"),
        functools.partial(Reporter("eu")),
        Reporter("eu"),
        Reporter("eu").later,
        AsyncReporter(),
        locked(daily),
        audited(daily),
        functools.cache(daily),
    ]
    tasks = [app.task(f"task{n}", max_attempts=1)(handler) for n, handler in enumerate(handlers)]
    handles = app.enqueue_many(task.job(DAY) for task in tasks)
    app.work(drain=True)
    assert [handle.result() for handle in handles] == ["eu 02"] * len(handlers)


def test_a_partial_is_named_for_its_function_and_an_object_for_its_class():
    handlers = functools.partial(report, "eu"), Reporter("eu"), audited(functools.partial(report, "eu"))
    assert [App().task(handler).name for handler in handlers] == ["report", "Reporter", "report"]


def test_a_wrapper_that_hides_its_function_is_told_to_use_wraps():
    with pytest.raises(ConfigurationError, match=r"functools\.wraps"):
        App().task("daily")(lambda *args, **kwargs: daily(*args, **kwargs))


def test_a_batch_can_be_a_partial(app):
    def label(days: list[date], region: str) -> list[str]:
        return [report(region, day) for day in days]

    handle = app.enqueue(app.batch(wait=0)(functools.partial(label, region="eu")).job(DAY))
    app.work(drain=True)
    assert handle.result() == "eu 02"


def test_aliases_and_metadata_mean_what_they_stand_for(app):
    mails = TypeAliasType("mails", Annotated[list[c.Mail], "to send"])
    dates = TypeAliasType("dates", Results[date])
    maybe_tree = TypeAliasType("maybe_tree", Tree[date] | None)

    @app.batch(wait=0)
    def send(items: mails) -> Annotated[list[c.Mail | Exception], "sent"]:
        return [c.Mail(item.address.upper()) for item in items]

    @app.finalizer
    def first(children: dates) -> date:
        return children.values()[0].replace(day=1)

    text = app.task("text")(lambda: "2030-01-02")

    @app.task
    def delegate() -> maybe_tree:
        return first.job() << [text.job()]

    handles = app.enqueue_many([send.job(c.Mail("a")), delegate.job()])
    app.work(drain=True)
    assert [handle.result() for handle in handles] == [c.Mail("A"), date(2030, 1, 1)]


DEFERRED = """
@app.batch(wait=0)
def pack(items: Items[date]) -> list[Parcel[date]]:
    return [Parcel(item.content.replace(day=1), []) for item in items]

@app.finalizer
def count(children: Parcels, nested: Nested) -> str:
    return repr(([parcel.content for parcel in children.values()], nested))

@dataclass
class Parcel%s:
    content: T
    inside: list[Parcel[T]]
"""
if sys.version_info >= (3, 14):
    DEFERRED = DEFERRED % "[T]" + (
        "type Items[U] = list[Parcel[U]]\n"
        "type Parcels = Results[Parcel[date]]\n"
        "type Nested = date | list[Nested]\n"
    )
else:
    DEFERRED = f"from __future__ import annotations\nT = TypeVar('T')\n{DEFERRED % '(Generic[T])'}" + (
        "Items = list[Parcel[T]]\nParcels = Results[Parcel[date]]\nNested = Union[date, list['Nested']]\n"
    )


def test_annotations_may_name_what_the_module_defines_further_down(app, monkeypatch):
    module = types.ModuleType("parcels")
    monkeypatch.setitem(sys.modules, "parcels", module)
    exec("from typing import *", vars(module))
    vars(module).update(app=app, date=date, dataclass=dataclass, Results=Results)
    exec(DEFERRED, vars(module))
    parcel = module.Parcel(DAY, [module.Parcel(DAY, [])])
    handle = app.enqueue(module.count.job([[DAY]]) << [module.pack.job(parcel)])
    app.work(drain=True)
    assert handle.result() == repr(([date(2030, 1, 1)], [[DAY]]))


def test_extra_arguments_follow_their_annotation(app):
    @app.task
    def search(**query: Unpack[c.Query]) -> str:
        return repr(query)

    with pytest.raises(InvalidValue, match=r"Annotate it as `date`") as refusal:
        app.task("loose")(lambda **more: None).job(day=DAY)
    assert "`$.day`" in str(refusal.value)
    handle = app.enqueue(search.job(since=DAY))
    app.work(drain=True)
    assert handle.result() == repr({"since": DAY})


def test_a_job_built_by_name_takes_only_json_unless_the_app_has_the_task(app):
    app.task(report)
    with pytest.raises(InvalidValue, match=r"at `\$.day`.*msgspec.to_builtins"):
        App().job("report", region="eu", day=DAY)
    handles = app.enqueue_many(
        [App().job("report", region="eu", day=DAY.isoformat()), app.job("report", region="eu", day=DAY)]
    )
    app.work(drain=True)
    assert [handle.result() for handle in handles] == ["eu 02"] * 2


def test_a_result_that_needs_an_annotation_kills_its_job_and_says_which(app):
    handle = app.enqueue(app.task("today")(lambda: {"day": DAY}).job())
    app.work(drain=True)
    with pytest.raises(JobFailed, match=r"at `\$.day`. Annotate it as `date`"):
        handle.result()


def test_a_finalizer_gets_its_own_type_or_fails_when_it_reads_another(app, echo):
    def finalizer(annotation, reads=True):
        def show(children):
            return repr(children.values()) if reads else "unread"

        show.__annotations__ = {"children": Results[annotation]}
        return app.finalizer(f"show{len(app.tasks)}", max_attempts=1)(show).job()

    *fitting, text, unfit = app.enqueue_many(
        [
            finalizer(c.Mail) << [echo(c.Letter).job(c.Letter("a"))],
            finalizer(c.Mail) << [echo(dict[str, Any]).job({"address": "a"})],
            finalizer(float) << [echo(int).job(1)],
            finalizer(date | str) << [echo(str).job("2030-01-02")],
            finalizer(list[date]) << [echo(tuple[date, ...]).job((DAY,))],
            finalizer(str, reads=False) << [echo(Decimal).job(Decimal(1))],
            finalizer(bytes) << [echo(str).job("abcd")],
            finalizer(str) << [echo(Decimal).job(Decimal(1))],
        ]
    )
    app.work(drain=True)
    shown = [[c.Letter("a")], [c.Mail("a")], [1.0], ["2030-01-02"], [[DAY]]]
    assert [handle.result() for handle in fitting] == [*map(repr, shown), "unread"]
    with pytest.raises(JobFailed, match=r"it takes `str`, but 'echo\d' returns `Decimal`"):
        unfit.result()
    with pytest.raises(JobFailed, match=r"it takes `bytes`, but 'echo\d' returns `str`"):
        text.result()


@pytest.mark.parametrize(
    ("annotation", "value", "wanted"),
    [
        (c.Mail, c.Letter("a"), c.Mail("a")),
        (c.Item, c.GiftItem(sku=1, note="a"), c.Item(sku=1)),
        (c.Paid | c.Refunded, c.Refunded(), c.Refunded()),
    ],
    ids=["dataclass", "model", "union"],
)
def test_a_result_is_read_as_a_class_that_lacks_some_of_its_fields(app, echo, annotation, value, wanted):
    child, plain = echo(Any), echo(type(value)).job(value).args["value"]

    @app.task
    def delegate() -> Tree[annotation]:
        return child.job(plain)

    @app.finalizer
    def first(children: Results[annotation]) -> annotation:
        return children[0].value

    handles = app.enqueue_many([delegate.job(), first.job() << [delegate.job()]])
    app.work(drain=True)
    assert [handle.result() for handle in handles] == [wanted, wanted]


def test_a_finalizer_does_not_convert_an_annotated_result_with_loss(app, echo):
    cases = [(int, 2**53 + 1, float), (list[int], [1, 1, 2], set[int]), (str, "007", Decimal)]
    handles = []
    for n, (returned, value, taken) in enumerate(cases):

        def read(children):
            children.values()

        read.__annotations__ = {"children": Results[taken]}
        finalizer = app.finalizer(f"read{n}", max_attempts=1)(read)
        handles.append(app.enqueue(finalizer.job() << [echo(returned).job(value)]))
    app.work(drain=True)
    for handle in handles:
        with pytest.raises(JobFailed, match="Change one of the two annotations"):
            handle.result()


def test_a_parameter_whose_default_is_none_takes_none(app):
    def show(day=None, item=None):
        return repr((day, item))

    show.__annotations__ = {"day": date, "item": c.Item}
    task = app.task(show)
    handles = app.enqueue_many([task.job(None, None), task.job(DAY)])
    app.work(drain=True)
    assert [handle.result() for handle in handles] == ["(None, None)", repr((DAY, None))]


@dataclass
class Base:
    a: int


@dataclass
class Derived(Base):
    b: int


def delegating(app, annotation, job):
    def delegate():
        return job

    delegate.__annotations__ = {"return": annotation}
    return app.task(f"delegate{len(app.tasks)}")(delegate).job()


def test_a_returned_jobs_result_arrives_as_that_job_gave_it(app, echo):
    cases = [
        (Any, Decimal, Decimal(1)),
        (Job, dict[int, str], {1: "a"}),
        (Tree[dict], dict[str, date], {"a": DAY}),
        (str | Tree[Decimal], Decimal, Decimal(1)),
        (Decimal | Tree[str], str, "007"),
        (Tree[date | str], str, "2030-01-02"),
        (Tree[Base], Derived, Derived(1, 2)),
    ]

    @app.finalizer
    def show(results: Results[Any]) -> str:
        return repr(results.values())

    once = [delegating(app, own, echo(hint).job(value)) for own, hint, value in cases]
    jobs = [*once, *(delegating(app, Any, job) for job in once), echo(str).job("1")]
    expected = [value for *_, value in cases] * 2 + ["1"]
    handles, pages = app.enqueue_many(jobs), [app.enqueue(show.job() << jobs * n) for n in (1, 10)]
    app.work(drain=True)
    assert repr([handle.result() for handle in handles]) == repr(expected)
    assert [page.result() for page in pages] == [repr(expected), repr(expected * 10)]


def test_a_returned_job_whose_annotation_disagrees_is_refused_where_it_is_returned(app, echo):
    cases = [
        (None, int, 1),
        (Tree[int], int | None, 1),
        (Tree[Derived], Base, Base(1)),
        (Tree[bytes], str, "abcd"),
        (Tree[list[str]], list[date], [DAY]),
        (Tree[set[int]], list[int], [1, 1]),
        (Tree[dict], c.Item, c.Item(sku=1)),
        (Tree[float], Decimal, Decimal("1.10")),
    ]
    handles = app.enqueue_many(delegating(app, own, echo(hint).job(value)) for own, hint, value in cases)
    app.work(drain=True)
    for handle in handles:
        with pytest.raises(JobFailed, match="Change one of the two annotations"):
            handle.result()
    assert echo.seen == []


def test_a_returned_jobs_result_that_the_returning_annotation_would_change_is_refused(app, echo):
    handle = app.enqueue(delegating(app, Tree[float], echo(int).job(2**53 + 1)))
    app.work(drain=True)
    with pytest.raises(InvalidValue, match="Change one of the two annotations"):
        handle.result()


def test_a_returned_job_whose_result_arrives_equal_is_run(app, echo):
    cases = [
        (Any, Any, "a"),
        (Any, None, None),
        (Any, c.Mode, c.Mode.FAST),
        (Any, tuple[Any, ...] | dict[str, Any], {"a": [1]}),
        (Tree, dict[str, list[pydantic.PositiveInt | None]], {"a": [1]}),
        (Tree[float], int, 1),
        (Tree[str | None], Literal["a", None], "a"),
        (Tree[Iterable[int]], set[int], {1}),
        (Tree[str], c.Slug, c.Slug("a")),
        (Tree[Decimal] | str, Decimal, Decimal(1)),
        (Tree[date] | None, date, DAY),
        (Tree[c.Mail], dict, {"address": "a"}),
    ]
    handles = app.enqueue_many(delegating(app, own, echo(hint).job(value)) for own, hint, value in cases)
    app.work(drain=True)
    assert [handle.result() for handle in handles] == [*(value for *_, value in cases[:-1]), c.Mail("a")]
