"""The Idempotency-Key header: records a request's whole response, and replays it for a repeat."""

import hashlib

import msgspec
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from leafwork.gateway.idempotency import Idempotency, KeyReused
from leafwork.jobs.names import checked_name
from leafwork.server.access import SAFE_METHODS
from leafwork.server.bodies import read_body


class _Recorded(msgspec.Struct):
    status: int
    headers: dict[str, str]
    body: bytes


class IdempotencyMiddleware:
    def __init__(self, app: ASGIApp, idempotency: Idempotency) -> None:
        self._app, self._idempotency = app, idempotency

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        writes = scope.get("leafwork.role") == "write" and scope["method"] not in SAFE_METHODS
        if not writes or (key := Headers(scope=scope).get("idempotency-key")) is None:
            await self._app(scope, receive, send)
            return
        key, body = checked_name(key, "an Idempotency-Key"), await read_body(Request(scope, receive))
        target = repr((scope["method"], scope["path"], scope["query_string"])).encode()
        try:
            response = await self._idempotency.run_once(
                key,
                hashlib.sha256(target + body).hexdigest(),
                lambda: self._run(scope, body, receive),
                _Recorded,
            )
        except KeyReused as error:
            raise HTTPException(422, str(error)) from None
        await Response(response.body, response.status, response.headers)(scope, receive, send)

    async def _run(self, scope: Scope, body: bytes, receive: Receive) -> _Recorded:
        unread: list[Message] = [{"type": "http.request", "body": body}]
        sent: list[Message] = []

        async def receive_again() -> Message:
            return unread.pop() if unread else await receive()

        async def record(message: Message) -> None:
            sent.append(message)

        await self._app(scope, receive_again, record)
        start, *parts = sent
        content = b"".join(part.get("body", b"") for part in parts)
        return _Recorded(start["status"], dict(Headers(raw=start["headers"])), content)
