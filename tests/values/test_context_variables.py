"""Classes whose own code reads the sender's context variables, which a worker does not have."""

import decimal
from contextvars import ContextVar, copy_context
from dataclasses import dataclass, field

import attrs
import msgspec
import pydantic
import pytest

from leafwork import InvalidValue

tenant = ContextVar("tenant", default="public")
user = ContextVar("user")


@dataclass
class Overwritten:
    name: str = ""

    def __post_init__(self):
        self.name = tenant.get()


class OverwrittenStruct(msgspec.Struct):
    name: str = ""
    __post_init__ = Overwritten.__post_init__


@attrs.define
class OverwrittenAttrs:
    name: str = ""
    __attrs_post_init__ = Overwritten.__post_init__


@dataclass
class WithoutDefault:
    def __post_init__(self):
        self.name = user.get()


class Excluded(pydantic.BaseModel):
    name: str = pydantic.Field(default_factory=tenant.get, exclude=True)


class Private(pydantic.BaseModel):
    _name: str = pydantic.PrivateAttr(default_factory=tenant.get)


@dataclass
class Stored:
    by_factory: str = field(default_factory=tenant.get)
    if_empty: str = ""
    not_init: str = field(init=False)

    def __post_init__(self):
        self.if_empty, self.not_init = self.if_empty or tenant.get(), tenant.get()


@dataclass
class Third:
    value: decimal.Decimal = decimal.Decimal(0)

    def __post_init__(self):
        self.value = decimal.Decimal(1) / 3


def sent_by_acme(task, cls):
    def send():
        tenant.set("acme")
        user.set("ada")
        return task.job(cls())

    return copy_context().run(send)


def test_a_value_that_the_worker_would_take_from_its_own_context_is_refused(echo):
    for cls in Overwritten, OverwrittenStruct, OverwrittenAttrs, WithoutDefault, Excluded, Private:
        with pytest.raises(InvalidValue, match=r"at `\$.value"):
            sent_by_acme(echo(cls), cls)


def test_a_value_that_is_stored_from_the_senders_context_arrives(app, echo):
    app.enqueue(sent_by_acme(echo(Stored), Stored))
    app.work(drain=True)
    assert [list(vars(value).values()) for value in echo.seen] == [["acme"] * 3]


def test_the_programs_decimal_settings_hold_for_the_check(echo):
    with decimal.localcontext(prec=3):
        assert echo(Third).job(Third()).args == {"value": {"value": "0.333"}}
