"""Signing in and out, and the pages that errors get."""

import base64
import hashlib
from urllib.parse import parse_qs, quote, urlencode

from markupsafe import Markup
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from leafwork.server import access
from leafwork.server.bodies import read_body
from leafwork.server.dashboard import assets
from leafwork.server.dashboard.rendering import page, templates
from leafwork.server.problems import Problem

_WRONG_TOKEN = "That token is not valid."


async def handle(request: Request, path: str, tokens: access.Access) -> Response | None:
    """Answers a sign-in, by link or by form, and a sign-out. Gives None for any other request."""
    if request.method == "GET" and "token" in request.query_params:
        query = urlencode([item for item in request.query_params.multi_items() if item[0] != "token"])
        return _signed_in(request, tokens, request.query_params["token"], f"{quote(path)}?{query}")
    if request.method != "POST" or path not in ("sign-in", "sign-out"):
        return None
    access.refuse_other_sites(request)
    if path == "sign-in":
        form = parse_qs((await read_body(request, 8192)).decode(errors="replace"))
        target = quote(form.get("next", [""])[0], safe="/?&=%+,")
        return _signed_in(request, tokens, form.get("token", [""])[0].strip(), target)
    access.sign_out(request, response := RedirectResponse(access.prefix_of(request), 303))
    return response


def _signed_in(request: Request, tokens: access.Access, token: str, target: str) -> Response:
    if tokens.role_of_token(token) is None:
        raise HTTPException(401, _WRONG_TOKEN, {"WWW-Authenticate": 'Bearer realm="leafwork"'})
    # The redirect takes the token out of the address bar. A second slash would make it leave this host.
    response = RedirectResponse(access.prefix_of(request) + target.lstrip("/").removesuffix("?"), 303)
    access.sign_in(request, response, token)
    return response


def error_page(request: Request, problem: Problem) -> Response:
    if "leafwork.role" in request.scope:
        return page(request, "error.html", problem.status, problem=problem)
    # A visitor who is not signed in cannot load static files, so this page has its style inline.
    style = assets.contents()["sign_in.css"]
    digest = base64.b64encode(hashlib.sha256(style).digest()).decode()
    base = access.prefix_of(request)
    returns_here = request.method == "GET" and "token" not in request.query_params
    html = templates.get_template("sign_in.html").render(
        base=base,
        style=Markup(style.decode()),
        asks_token=request.scope["leafwork.access"].takes_tokens,
        message=problem.detail if problem.status != 401 or problem.detail == _WRONG_TOKEN else None,
        next=f"{quote(request.scope['path'].removeprefix(base))}?{request.url.query}" if returns_here else "",
    )
    policy = f"default-src 'none'; style-src 'sha256-{digest}'; form-action 'self'; frame-ancestors 'none'"
    return HTMLResponse(html, problem.status, {"Content-Security-Policy": policy})
