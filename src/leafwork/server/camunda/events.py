"""Messages and signals."""

from leafwork.gateway import Gateway
from leafwork.server.camunda.shapes import TENANT, Document, Milliseconds, TenantBody, Unsupported, Variables


class Message(TenantBody, kw_only=True):
    name: str
    correlation_key: str | None = None
    variables: Variables = None
    business_id: Unsupported = None


class Publication(Message):
    time_to_live: Milliseconds = 0
    message_id: str | None = None


class Signal(TenantBody):
    signal_name: str
    variables: Variables = None


async def publish(gateway: Gateway, body: Publication) -> Document:
    ttl, id = body.time_to_live / 1000, body.message_id or None
    key = await gateway.messages.publish(body.name, body.correlation_key or "", body.variables, ttl, id)
    return {"messageKey": str(key), "tenantId": TENANT}


async def correlate(gateway: Gateway, body: Message) -> Document:
    key, instance = await gateway.messages.correlate(body.name, body.correlation_key or "", body.variables)
    return {"messageKey": str(key), "processInstanceKey": str(instance), "tenantId": TENANT}


async def broadcast(gateway: Gateway, body: Signal) -> Document:
    sent = await gateway.app.abroadcast(body.signal_name, body.variables)
    return {"signalKey": str(sent.id), "tenantId": TENANT}
