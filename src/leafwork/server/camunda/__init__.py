"""Camunda 8's REST API, under /v2."""

from starlette.routing import Route
from starlette.types import Receive, Scope, Send


class _OnDemand:
    """A server for jobs alone loads none of the model packages, and need not have them."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        from leafwork.server.camunda.routing import ROUTER

        await ROUTER(scope, receive, send)


ROUTES = [Route("/v2/{rest:path}", _OnDemand())]
