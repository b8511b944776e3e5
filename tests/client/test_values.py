import enum
import functools
import math
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from pathlib import Path
from typing import Any
from uuid import UUID

import msgspec
import pydantic
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sample import describe, double, explode

from leafwork import App, InvalidValue, JobFailed, Results


class Colour(enum.Enum):
    RED = "red"


@dataclass
class Point:
    x: float
    label: str | None = None


@dataclass
class Spot(Point):
    size: int = 0


class Line(msgspec.Struct):
    ends: tuple[Point, Point]


class Order(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(strict=True)
    placed: datetime
    price: Decimal = pydantic.Field(alias="unitPrice")


class Login(pydantic.BaseModel):
    password: pydantic.SecretStr


def echo_task(app, annotation, name="echo"):
    def echo(value):
        return value

    echo.__annotations__ = {"value": annotation, "return": annotation}
    return app.task(name)(echo)


def nested(depth):
    return functools.reduce(lambda inner, _: [inner], range(depth), 0)


SURVIVORS = [
    (str, "a\0b \U0001f600 \\u0000 \"'"),
    (int, 2**63),
    (int, -(10**40)),
    (float, 1e22),
    (float, -0.0),
    (float, 5e-324),
    (Any, {"big": 2**70, "zero": -0.0, "text": "\0", "none": None}),
    (Any, nested(90)),
    (datetime, datetime(2030, 1, 2, 3, 4, 5, 6, timezone(timedelta(hours=5, minutes=30)))),
    (datetime, datetime(2030, 1, 2, 3, 4, 5)),
    (date, date(1, 1, 1)),
    (timedelta, timedelta(days=-1, microseconds=3)),
    (Decimal, Decimal("1.10")),
    (UUID, UUID(int=7)),
    (bytes, bytes(range(256))),
    (tuple[int, str], (1, "a")),
    (set[int], {1, 2}),
    (dict[int, str], {1: "a"}),
    (Colour, Colour.RED),
    (Path, Path("/a/b")),
    (Line | None, Line((Point(1.5), Point(2.0, "b")))),
    (list[Order], [Order(placed=datetime(2030, 1, 1, tzinfo=UTC), unitPrice=Decimal("9.90"))]),
    (str, "large" * 400_000),
]


def test_values_come_back_as_annotated_through_arguments_results_and_finalizers(app):
    @app.finalizer
    def show(children: Results[object]) -> list[str]:
        return [repr(value) for value in children.values()]

    jobs = [echo_task(app, hint, f"echo{n}").job(value) for n, (hint, value) in enumerate(SURVIVORS)]
    alone, together = app.enqueue_many(jobs), app.enqueue(show.job() << jobs)
    app.work(drain=True)
    for handle, shown, (_, value) in zip(alone, together.result(), SURVIVORS, strict=True):
        for result in handle.result(), app.handle(handle.id).result():
            assert (result, type(result), repr(result)) == (value, type(value), shown)
        if isinstance(value, float | Decimal | dict):
            assert shown == repr(value)


@pytest.mark.parametrize(
    ("annotation", "value", "message"),
    [
        (float, math.nan, r"JSON has no nan - at `\$.value`"),
        (float | None, math.inf, r"JSON has no inf - at `\$.value`"),
        (Any, {"a": [None, -math.inf]}, r"JSON has no -inf - at `\$.value.a\[1\]`"),
        (dict[float, int], {math.nan: 1}, r"JSON has no nan"),
        (list[Point], [Point(math.nan)], r"at `\$.value\[0\].x`"),
        (Point, Point(1, "\udc80"), r"lone surrogates.* at `\$.value.label`"),
        (dict[str, int], {"\ud800": 1}, r"lone surrogates.* at `\$.value`"),
        (list[Point], [Spot(1, None, 2)], r"got `Spot` - at `\$.value\[0\]`.*`Point \| Spot`"),
        (str, b"text", r"Expected `str`, got `bytes` - at `\$.value`"),
        (bytes, "text", r"Expected `bytes`, got `str` - at `\$.value`"),
        (dict[int | str, str], {1: "a", "1": "b"}, r"`int` would come back as `str`.* - at `\$.value`"),
        (int, 10**5000, r"at `\$.value`"),
        (Any, [object()], r"type object cannot be written as JSON - at `\$.value\[0\]`"),
        (Login, Login(password="secret"), r"would not come back .* at `\$.value.password`"),
        (Any, nested(150), "limit of 100 levels"),
        (Any, nested(100_000), "limit of 100 levels"),
        (str, "x" * 2**24, "limit of 16 MiB"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_value_that_would_change_is_refused_with_its_place(annotation, value, message):
    with pytest.raises(InvalidValue, match=message):
        echo_task(App(), annotation).job(value)


def test_any_json_value_comes_back_equal(app):
    echo = echo_task(app, Any)
    scalars = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False)
    values = st.recursive(
        scalars | st.text(), lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner)
    )

    @settings(max_examples=15)
    @given(st.lists(values, min_size=10, max_size=20))
    def check(batch):
        handles = app.enqueue_many(map(echo.job, batch))
        app.work(drain=True)
        assert [repr(handle.result()) for handle in handles] == list(map(repr, batch))

    check()


def test_defaults_keyword_only_and_extra_arguments_reach_the_handler(app):
    @app.task
    def flexible(a: int, b: date = date.min, *, c: str, **more: Decimal) -> str:
        return repr((a, b, c, more))

    handle = app.enqueue(flexible.job(1, c="c", d=Decimal(2)))
    with pytest.raises(InvalidValue, match=r"at `\$.d`"):
        flexible.job(1, c="c", d=[])
    app.work(drain=True)
    assert handle.result() == repr((1, date.min, "c", {"d": Decimal(2)}))


def test_an_exception_with_unstorable_text_harms_neither_its_job_nor_the_batch(app):
    @app.task(max_attempts=1)
    def garbled() -> int:
        raise ValueError("a\0b\ud800" + "x" * 100_000)

    handle = app.enqueue(describe.job() << [double.job(1), garbled.job(), explode.job("é")])
    app.work(drain=True)
    first, second, third = handle.result()
    assert (first, third) == ("2", "dead: ValueError: é")
    assert second.startswith(r"dead: ValueError: a\x00b\ud800xxx")
    assert len(second) < 2100


@pytest.mark.parametrize("args", [{"n": "two"}, {}, {"n": 1, "extra": 2}])
def test_stored_arguments_that_do_not_fit_are_an_ordinary_failure_that_names_the_field(app, args):
    @app.task(max_attempts=3, backoff=0)
    def strict(n: int) -> None: ...

    handle = app.enqueue(app.job("strict", **args))
    app.work(drain=True)
    with pytest.raises(JobFailed, match=r"the arguments of 'strict'.*`(\$\.n|n|extra)`"):
        handle.result()
    assert handle.status().attempt == 3


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ([math.nan], "no nan"),
        ([object()], "cannot be written"),
        (["\ud800"], "surrogates"),
        (1, "Expected `list"),
    ],
)
def test_a_result_that_cannot_be_encoded_is_dead_at_once(app, value, message):
    @app.task
    def bad() -> list[Any]:
        return value

    handle, neighbour = app.enqueue_many([bad.job(), double.job(1)])
    app.work(drain=True)
    with pytest.raises(JobFailed, match=f"the result of 'bad'.*{message}"):
        handle.result()
    assert (handle.status().attempt, neighbour.result()) == (1, 2)


def test_a_value_from_a_type_served_elsewhere_decodes_as_the_finalizer_says(app):
    elsewhere = App(app.dsn, app.schema)
    elsewhere.task("origin")(lambda: {"x": 0})

    @app.finalizer
    def show(children: Results[Point]) -> str:
        return repr(children.values())

    handle = app.enqueue(show.job() << [app.job("origin")])
    elsewhere.work(drain=True)
    app.work(drain=True)
    assert handle.result() == "[Point(x=0.0, label=None)]"


@pytest.mark.parametrize("shape", ["job", "job by name", "tree"])
def test_a_job_among_values_is_refused(app, shape):
    task = app.task("any")(lambda value: None)
    stray = {"job": task.job(1), "job by name": app.job("any"), "tree": task.job(1) << [task.job(2)]}[shape]
    with pytest.raises(InvalidValue, match="a job cannot be written as JSON"):
        task.job([stray])
