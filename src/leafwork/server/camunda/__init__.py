"""Camunda 8's REST API, under /v2."""

from functools import cache

from starlette.exceptions import HTTPException
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send


@cache
def _router() -> ASGIApp:
    try:
        from leafwork.server.camunda.routing import ROUTER
    except ModuleNotFoundError as error:
        raise HTTPException(
            501,
            f"/v2 needs {error.name}, which is missing. Run `pip install '.[models]'` in Leafwork's clone.",
        ) from None
    return ROUTER


class _OnDemand:
    """A server for jobs alone loads none of the model packages, and need not have them."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await _router()(scope, receive, send)


ROUTES = [Route("/v2/{rest:path}", _OnDemand())]
