"""The responses to HTTP requests that carried an Idempotency-Key."""

import msgspec

from leafwork.store.operation import Operation, call


class StoredResponse(msgspec.Struct, frozen=True):
    status: int
    headers: dict[str, str]
    body: bytes


class EarlierRequest(msgspec.Struct, frozen=True):
    fingerprint: str
    response: StoredResponse | None


def begin(key: str, fingerprint: str) -> Operation[EarlierRequest | None]:
    return call("begin_request", ("text", key), ("text", fingerprint), returns=EarlierRequest | None)


def finish(key: str, response: StoredResponse) -> Operation[None]:
    return call("finish_request", ("text", key), ("json", response))
