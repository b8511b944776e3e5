"""Messages and signals."""

from typing import Any

from starlette.requests import Request

from leafwork.app import client_of
from leafwork.errors import ActionRefused, NotFound
from leafwork.processes import settling
from leafwork.server.camunda.shapes import TENANT, Document, Milliseconds, TenantBody, Variables, read
from leafwork.server.service import service_of


class Message(TenantBody, kw_only=True):
    lacking = ("business_id",)
    name: str
    correlation_key: str | None = None
    variables: Variables = None
    business_id: Any = None


class Publication(Message):
    time_to_live: Milliseconds = 0
    message_id: str | None = None


class Signal(TenantBody):
    signal_name: str
    variables: Variables = None


async def publish(request: Request) -> Document:
    message = await read(request, Publication)
    ttl, id = message.time_to_live / 1000, message.message_id or None
    app = service_of(request).app
    sent = await app.apublish(message.name, message.correlation_key or "", message.variables, ttl, id)
    if sent is None:
        raise ActionRefused(f"a message with the id {id!r} was published already, and has not expired.")
    return {"messageKey": str(sent.id), "tenantId": TENANT}


async def correlate(request: Request) -> Document:
    message = await read(request, Message)
    database, key = service_of(request).database, message.correlation_key or ""
    clock_ahead = client_of(service_of(request).app).clock_ahead
    id, instance = await settling.correlate(database, message.name, key, message.variables, clock_ahead)
    if not instance:
        raise NotFound(
            f"nothing waits for the message {message.name!r} with the key {key!r}. "
            "Publish it with a timeToLive to have it kept."
        )
    return {"messageKey": str(id), "processInstanceKey": str(instance), "tenantId": TENANT}


async def broadcast(request: Request) -> Document:
    signal, service = await read(request, Signal), service_of(request)
    sent = await service.app.abroadcast(signal.signal_name, signal.variables)
    return {"signalKey": str(sent.id), "tenantId": TENANT}
