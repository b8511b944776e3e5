"""Messages and signals."""

from typing import Any

from starlette.requests import Request

from leafwork.errors import ActionRefused, NotFound
from leafwork.processes.settling import PATIENCE, settle
from leafwork.server.camunda.shapes import TENANT, Document, Milliseconds, TenantBody, Variables, read
from leafwork.server.service import service_of
from leafwork.store import instances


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


async def _send(request: Request, message: Message, ttl: float, id: str | None) -> instances.Publication:
    service = service_of(request)
    if ttl < PATIENCE:
        await settle(service.database)
    sent = await service.app.apublish(message.name, message.correlation_key or "", message.variables, ttl, id)
    if sent is None:
        raise ActionRefused(f"a message with the id {id!r} was published already, and has not expired.")
    return sent


async def publish(request: Request) -> Document:
    message = await read(request, Publication)
    sent = await _send(request, message, message.time_to_live / 1000, message.message_id or None)
    return {"messageKey": str(sent.id), "tenantId": TENANT}


async def correlate(request: Request) -> Document:
    message = await read(request, Message)
    sent = await _send(request, message, 0, None)
    if not sent.instances:
        raise NotFound(
            f"nothing waits for the message {message.name!r} with the key {message.correlation_key or ''!r}. "
            "Publish it with a timeToLive to have it kept."
        )
    return {"messageKey": str(sent.id), "processInstanceKey": str(sent.instances[0]), "tenantId": TENANT}


async def broadcast(request: Request) -> Document:
    signal, service = await read(request, Signal), service_of(request)
    await settle(service.database)
    sent = await service.app.abroadcast(signal.signal_name, signal.variables)
    return {"signalKey": str(sent.id), "tenantId": TENANT}
