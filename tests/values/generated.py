"""Random annotations, with classes of every library, and random values for them."""

import dataclasses
import enum
import itertools
import math
import random
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from http import HTTPStatus
from pathlib import Path
from typing import Annotated, Any, Generic, Literal, NamedTuple, NewType, TypeVar
from uuid import UUID, uuid4

import annotated_types
import attrs
import msgspec
import numpy
import pandas
import pydantic
from starlette.datastructures import QueryParams
from typing_extensions import TypeAliasType, TypedDict

T = TypeVar("T")
numbers = itertools.count()


class Draw(random.Random):
    """The same seed gives the same value twice: as it is sent, and as it is to arrive if it is accepted."""

    def __init__(self, seed, oddness, as_arrived):
        super().__init__(seed)
        self.oddness, self.as_arrived = oddness, as_arrived
        self.is_ordinary = True
        self.is_in_object = False

    def is_odd(self):
        odd = self.random() < self.oddness
        self.is_ordinary &= not odd
        return odd


class Shape(NamedTuple):
    annotation: Any
    make: Callable[[Draw], Any]
    suits_pydantic: bool = True


class Size(enum.StrEnum):
    SMALL = "small"


class Tax(enum.Enum):
    LOW = 0.07
    HIGH = 0.19


class Access(enum.Flag):
    READ = 1
    WRITE = 2


def leaf(annotation, ordinary, converted=(), lossy=(), suits_pydantic=True):
    """`converted` has pairs of a value and its equal of the annotated type."""
    odd = [*converted, *((value, value) for value in lossy)]

    def make(draw):
        return draw.choice(odd)[draw.as_arrived] if odd and draw.is_odd() else draw.choice(ordinary)

    return Shape(annotation, make, suits_pydantic)


NOON = datetime(2030, 1, 2, 12, 0, 0, 5)
INDIA = timezone(timedelta(hours=5, minutes=30))
HASHABLE = [
    leaf(int, [0, -1, 2**70], [(numpy.int64(3), 3)], [True, 1.0, "1", Decimal(1), None]),
    leaf(str, ["", "é\0\U0001f600", "12"], [(Size.SMALL, "small")], [b"a", "\ud800", 1, Path("a"), NOON]),
    leaf(date, [date.min, NOON.date()], [], [NOON, "2030-01-01"]),
    leaf(datetime, [NOON, NOON.replace(tzinfo=INDIA)], [], [NOON.date()]),
    leaf(Decimal, [Decimal("1.10")], [], [0.1]),
    leaf(timedelta, [timedelta(days=-1, microseconds=3)]),
    leaf(Annotated[int, msgspec.Meta(ge=0)], [1], [], ["1"]),
    leaf(UUID, [UUID(int=7)], [], [str(UUID(int=7))]),
    leaf(Size, [Size.SMALL], [("small", Size.SMALL)], ["large"]),
    leaf(NewType("UserId", int), [1, 2], [], [False]),
    leaf(Path, [Path("/a/b"), Path("c")], [], ["/a/b"]),
]
LEAVES = [
    *HASHABLE,
    leaf(bool, [True, False], [(numpy.bool_(True), True)], [1, 0.0]),
    leaf(
        float,
        [0.1, -0.0, 1e22, 5e-324],
        [(3, 3.0), (numpy.float64(1.5), 1.5), (numpy.float32(0.5), 0.5)],
        [math.nan, math.inf, True, 2**53 + 1, Decimal("0.1")],
    ),
    leaf(Decimal, [Decimal("1.10"), Decimal("12345678901234567.89")], [(2, Decimal(2))], [0.1, "1.1"]),
    leaf(
        datetime,
        [NOON, NOON.replace(tzinfo=UTC), NOON.replace(tzinfo=INDIA)],
        [(pandas.Timestamp(NOON), NOON)],
        [NOON.date(), NOON.replace(tzinfo=timezone(timedelta(seconds=1))), pandas.Timestamp(1)],
    ),
    leaf(time, [time(1, 2), time(1, 2, tzinfo=INDIA)]),
    leaf(timedelta, [timedelta(days=-1, microseconds=3)], [], [5, pandas.Timedelta(1)]),
    leaf(bytes, [b"", b"text"], [(bytearray(b"a"), b"a")], ["text", b"\xff"]),
    leaf(Tax, list(Tax), [], [0.07]),
    leaf(Access, [Access.READ, Access.READ | Access.WRITE], [], [1]),
    leaf(Literal["a", 1, None], ["a", 1, None], [], [True, "b"]),
    leaf(
        Any,
        [None, True, 1, 1.0, "a", [1, {"b": -0.0}]],
        [(Size.SMALL, "small"), (HTTPStatus.OK, 200), (numpy.int64(1), 1), (Counter("a"), {"a": 1})],
        [NOON, Decimal(1), UUID(int=1), {1: 2}, {1}, b"a", Tax.LOW, [math.nan], QueryParams("a=1&a=2")],
    ),
    leaf(int | str, [1, "1"], [], [1.5, True]),
    leaf(float | int, [1, 1.0]),
    leaf(str | Path, ["a"], [], [Path("a")]),
    leaf(str | Size, ["a"], [(Size.SMALL, "small")]),
    leaf(UUID | str, [UUID(int=1), "a"], [], [str(UUID(int=1))], suits_pydantic=False),
    leaf(list[int] | dict[str, int] | None, [[], {}, [1], None]),
    leaf(Annotated[int, annotated_types.Gt(0)], [1], [], [0, "1"]),
    leaf(Annotated[str, pydantic.Field(pattern="^a")], ["ab"], [], ["b"]),
    leaf(Annotated[int, msgspec.Meta(le=5)], [5], [], ["5"]),
    leaf(Annotated[int, pydantic.AfterValidator(abs)], [4], [], ["4"]),
    leaf(pydantic.AwareDatetime, [NOON.replace(tzinfo=INDIA)], [], [NOON]),
    leaf(pydantic.HttpUrl, [pydantic.HttpUrl("https://example.com/a")], [], ["https://example.com/a"]),
]


def collection(rng, depth):
    item, key = shape(rng, depth), rng.choice(HASHABLE)

    def items(draw):
        return [item.make(draw) for _ in range(draw.randrange(3))]

    def pairs(draw):
        return [(key.make(draw), item.make(draw)) for _ in range(draw.randrange(2))]

    def one_shot(draw):
        return iter(items(draw)) if draw.is_odd() else items(draw)

    def maybe_tuple(draw):
        """A tuple arrives as a list, unless it is in an object, which would then not be equal."""
        is_tuple = draw.is_odd() and (draw.is_in_object or not draw.as_arrived)
        return tuple(items(draw)) if is_tuple else items(draw)

    def bounded(draw):
        return deque(items(draw), 9 if draw.is_odd() else None)

    def by_lists(draw):
        return defaultdict(set if draw.is_odd() else list, {"a": items(draw)})

    of, by = item.annotation, key.annotation
    annotation, make, suits_pydantic = rng.choice(
        [
            (list[of], items, True),
            (TypeAliasType("Items", list[T], type_params=(T,))[of], items, True),
            (Sequence[of], maybe_tuple, True),
            (list[of], maybe_tuple, True),
            (Iterable[of], one_shot, False),
            (tuple[of, ...], lambda draw: tuple(items(draw)), True),
            (tuple[by, of], lambda draw: (key.make(draw), item.make(draw)), True),
            (deque[of], bounded, True),
            (set[by], lambda draw: {key.make(draw)}, True),
            (frozenset[by], lambda draw: frozenset([key.make(draw)]), True),
            (dict[by, of], lambda draw: dict(pairs(draw)), True),
            (Mapping[by, of], lambda draw: dict(pairs(draw)), True),
            (OrderedDict[str, of], lambda draw: OrderedDict(z=item.make(draw), a=item.make(draw)), True),
            (defaultdict[str, list[of]], by_lists, False),
            (list[of] | None, lambda draw: draw.choice([None, items(draw)]), True),
        ]
    )
    return Shape(annotation, make, suits_pydantic and item.suits_pydantic)


def _values(fields, draw):
    return {name: field.make(draw) for name, field in fields.items()}


def _spoiled(value, draw, subclass):
    """Sometimes gives the instance a state that its fields do not show."""
    if draw.is_odd():
        if draw.random() < 0.5 and hasattr(value, "__dict__"):
            value.__dict__["note"] = 1
        else:
            return subclass()
    return value


def dataclass(rng, name, fields):
    specs = [
        (key, field.annotation, dataclasses.field(compare=rng.random() < 0.7))
        for key, field in fields.items()
    ]
    is_init = rng.random() < 0.7
    specs.append(("count", int, dataclasses.field(default=0, init=is_init)))

    def increase(self):
        object.__setattr__(self, "count", getattr(self, "count", 0) * 2)

    options = {option: rng.random() < 0.5 for option in ("eq", "frozen", "slots", "kw_only")}
    has_hook = rng.random() < 0.5
    namespace = {"__post_init__": increase} if has_hook else {}
    cls = dataclasses.make_dataclass(name, specs, namespace=namespace, **options)
    larger = dataclasses.make_dataclass(name, [("more", int, 1)], bases=(cls,), frozen=options["frozen"])

    def make(draw):
        values = _values(fields, draw)
        value = cls(**values)
        if draw.random() < 0.5:
            draw.is_ordinary &= not has_hook
            object.__setattr__(value, "count", 3)
        return _spoiled(value, draw, lambda: larger(**values))

    return cls, make, is_init


def generic_dataclass(rng, name, fields):
    first = next(iter(fields.values()))
    cls = dataclasses.make_dataclass(name, [("item", T), ("rest", list[T])], bases=(Generic[T],))
    return cls[first.annotation], lambda draw: cls(first.make(draw), [first.make(draw)]), True


def attrs_class(rng, name, fields):
    specs = {key: attrs.field(type=field.annotation, eq=rng.random() < 0.7) for key, field in fields.items()}
    if is_private := rng.random() < 0.5:
        specs["_balance"] = attrs.field(type=int, default=0, converter=lambda cents: cents + 1)
    options = {option: rng.random() < 0.5 for option in ("eq", "frozen", "slots")}
    cls = attrs.make_class(name, specs, **options)
    larger = attrs.make_class(name, {"more": attrs.field(default=1)}, bases=(cls,), frozen=options["frozen"])

    def make(draw):
        values = _values(fields, draw) | ({"balance": 5} if is_private else {})
        return _spoiled(cls(**values), draw, lambda: larger(**values))

    return cls, make, False


def struct(rng, name, fields):
    options = {option: rng.random() < 0.4 for option in ("eq", "array_like", "omit_defaults", "tag", "dict")}
    specs = [*((key, field.annotation) for key, field in fields.items()), ("the_count", float, 0.0)]
    cls = msgspec.defstruct(name, specs, rename=rng.choice([None, "camel"]), **options)
    larger = msgspec.defstruct(name, [("more", int, 1)], bases=(cls,))

    def make(draw):
        values = _values(fields, draw) | draw.choice([{}, {"the_count": -0.0}])
        return _spoiled(cls(**values), draw, lambda: larger(**values))

    return cls, make, False


def named_tuple(rng, name, fields):
    cls = NamedTuple(name, [(key, field.annotation) for key, field in fields.items()])
    return cls, lambda draw: cls(**_values(fields, draw)), True


def typed_dict(rng, name, fields):
    cls = TypedDict(name, {key: field.annotation for key, field in fields.items()}, total=rng.random() < 0.5)
    return cls, lambda draw: _values(fields, draw) | ({"more": 1} if draw.is_odd() else {}), True


MODEL_EXTRAS = {
    "note": (str | None, None),
    "tags": (list[str], pydantic.Field(default_factory=list)),
    "token": (str, pydantic.Field("", exclude=True)),
    "id": (UUID, pydantic.Field(default_factory=uuid4)),
    "_cache": (int, pydantic.PrivateAttr(0)),
}


def model(rng, name, fields):
    fields = {key: field for key, field in fields.items() if field.suits_pydantic}
    alias = rng.choice([None, None, "alias", "serialization_alias", "validation_alias"])
    specs = {
        key: (field.annotation, pydantic.Field(**{alias: key.upper()} if alias else {}))
        for key, field in fields.items()
    }
    extras = rng.sample(sorted(MODEL_EXTRAS), rng.randrange(3))
    settings = {"strict": rng.random() < 0.2} | rng.choice([{}, {}, {"extra": "allow"}, {"extra": "ignore"}])
    cls = pydantic.create_model(name, __config__=settings, **specs, **{e: MODEL_EXTRAS[e] for e in extras})
    larger = pydantic.create_model(name, __base__=cls, more=(int, 1))

    def make(draw):
        # Validation would mend the odd values, which assignment lets into a model too.
        value = (larger if draw.is_odd() else cls).model_construct(**_values(fields, draw))
        if "note" in extras and draw.random() < 0.5:
            value.note = draw.choice([None, "a"])
        if "tags" in extras and draw.random() < 0.5:
            value.tags.append("new")
            value.model_fields_set.update(["tags"] * draw.as_arrived)
        if "id" in extras:
            value.__dict__["id"] = UUID(int=draw.getrandbits(64))
            value.model_fields_set.update(["id"] * draw.as_arrived)
        if "token" in extras and draw.is_odd():
            value.token = "secret"
        if "_cache" in extras and draw.is_odd():
            value._cache = 1
        if settings.get("extra") == "allow" and draw.random() < 0.5:
            value.other = NOON if draw.is_odd() else [1]
            value.model_fields_set.update(["other"] * draw.as_arrived)
        return value

    return cls, make, None


def root_model(rng, name, fields):
    item = next((field for field in fields.values() if field.suits_pydantic), LEAVES[0])
    cls = pydantic.RootModel[list[item.annotation]]
    return cls, lambda draw: cls.model_construct([item.make(draw)]), None


RECORDS = [dataclass, generic_dataclass, attrs_class, struct, named_tuple, typed_dict, root_model]
RECORDS += [model] * 3


def record(rng, depth, kinds=RECORDS):
    name = f"Record{next(numbers)}"
    fields = {f"field_{name.lower()}_{n}": shape(rng, depth) for n in range(rng.randint(1, 3))}
    kind = rng.choice(kinds)
    cls, make_record, suits_pydantic = kind(rng, name, fields)

    def make(draw):
        outer = draw.is_in_object
        draw.is_in_object |= kind is not typed_dict
        value = make_record(draw)
        draw.is_in_object = outer
        return value

    is_whole = suits_pydantic and all(field.suits_pydantic for field in fields.values())
    return Shape(cls, make, suits_pydantic is None or is_whole)


def union(rng, depth):
    members = [record(rng, depth, [dataclass, attrs_class, typed_dict]) for _ in range(2)]
    annotation = members[0].annotation | members[1].annotation
    return Shape(annotation, lambda draw: draw.choice(members).make(draw), False)


def shape(rng, depth):
    if depth == 0 or rng.random() < 0.3:
        return rng.choice(LEAVES)
    return rng.choice([collection, collection, record, record, record, union])(rng, depth - 1)
