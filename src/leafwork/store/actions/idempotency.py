"""The responses to requests that carried an idempotency key. A response is any JSON object."""

from typing import Any

import msgspec

from leafwork.store.operation import Operation, call


class EarlierRequest(msgspec.Struct, frozen=True):
    fingerprint: str
    response: dict[str, Any] | None  # None until the request has finished


def begin(key: str, fingerprint: str) -> Operation[EarlierRequest | None]:
    """Returns None if the caller is the first with this key."""
    return call("begin_request", ("text", key), ("text", fingerprint), returns=EarlierRequest | None)


def finish(key: str, response: object) -> Operation[None]:
    return call("finish_request", ("text", key), ("json", response))
