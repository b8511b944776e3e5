"""A request that is repeated with the same Idempotency-Key is answered again, and not carried out again."""

import asyncio
import hashlib
import time
from contextlib import suppress

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from leafwork.errors import ActionRefused, DatabaseUnavailable
from leafwork.jobs.names import checked_name
from leafwork.server.access import SAFE_METHODS
from leafwork.server.messages import read_body
from leafwork.store.actions import idempotency
from leafwork.store.actions.idempotency import StoredResponse
from leafwork.store.connections.database import Database

WAIT_SECONDS = 60  # for the first request's response
POLL_SECONDS = 0.2


class Idempotency:
    """The keys are in the database, since a repeat may reach another server process."""

    def __init__(self, app: ASGIApp, database: Database) -> None:
        self._app, self._database = app, database

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        writes = scope.get("leafwork.role") == "write" and scope["method"] not in SAFE_METHODS
        if not writes or (key := Headers(scope=scope).get("idempotency-key")) is None:
            await self._app(scope, receive, send)
            return
        key, request = checked_name(key, "an Idempotency-Key"), Request(scope, receive)
        body = await read_body(request)
        target = repr((request.method, scope["path"], scope["query_string"])).encode()
        response = await self._earlier_response(key, hashlib.sha256(target + body).hexdigest())
        if response is None:
            response = await self._carry_out(scope, body, receive)
            # An error here would have the client think that nothing was done.
            with suppress(DatabaseUnavailable):
                await self._database.arun(idempotency.finish(key, response))
        await Response(response.body, response.status, response.headers)(scope, receive, send)

    async def _earlier_response(self, key: str, fingerprint: str) -> StoredResponse | None:
        deadline = time.monotonic() + WAIT_SECONDS
        while earlier := await self._database.arun(idempotency.begin(key, fingerprint)):
            if earlier.fingerprint != fingerprint:
                raise HTTPException(422, "this Idempotency-Key was used for another request. Use a new key.")
            if earlier.response:
                return earlier.response
            if time.monotonic() > deadline:
                raise ActionRefused(
                    "this request was sent before, and is still under way or was interrupted. "
                    "Check whether it took effect before you send it with a new Idempotency-Key."
                )
            await asyncio.sleep(POLL_SECONDS)
        return None

    async def _carry_out(self, scope: Scope, body: bytes, receive: Receive) -> StoredResponse:
        unread: list[Message] = [{"type": "http.request", "body": body}]
        sent: list[Message] = []

        async def receive_again() -> Message:
            return unread.pop() if unread else await receive()

        async def record(message: Message) -> None:
            sent.append(message)

        await self._app(scope, receive_again, record)
        start, *parts = sent
        content = b"".join(part.get("body", b"") for part in parts)
        return StoredResponse(start["status"], dict(Headers(raw=start["headers"])), content)
