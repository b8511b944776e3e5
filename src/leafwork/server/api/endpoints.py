"""One description of each endpoint, from which both its route and its OpenAPI entry are made."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from leafwork.server.messages import json_response

PREFIX = "/api/v1"


@dataclass(frozen=True)
class Endpoint:
    """`handler` returns an `answer`, or a whole response. Its docstring goes into the OpenAPI document."""

    method: Literal["GET", "POST", "DELETE"]
    path: str
    handler: Callable[[Request], Awaitable[object]]
    answer: Any
    body: Any = None
    query: Any = None
    statuses: tuple[int, ...] = (200,)


def routes(endpoints: Sequence[Endpoint]) -> list[Route]:
    by_path: dict[str, dict[str, Endpoint]] = {}
    for endpoint in endpoints:
        by_path.setdefault(endpoint.path, {})[endpoint.method] = endpoint
    # /jobs/{id} would also match /jobs/cancel, so the paths without a parameter come first.
    return [_route(path, by_path[path]) for path in sorted(by_path, key=lambda path: "{" in path)]


def _route(path: str, methods: dict[str, Endpoint]) -> Route:
    async def serve(request: Request) -> Response:
        answer = await methods["GET" if request.method == "HEAD" else request.method].handler(request)
        return answer if isinstance(answer, Response) else json_response(answer)

    return Route(PREFIX + path, serve, methods=list(methods))
