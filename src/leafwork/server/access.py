"""Who may read, who may write, and the defence against cross-site request forgery."""

import base64
import binascii
import hmac
import inspect
import re
from collections.abc import Awaitable, Callable
from typing import Literal

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from leafwork.errors import ConfigurationError

Role = Literal["read", "write"]
Authorize = Callable[[Request], Role | Awaitable[Role | None] | None]

SAFE_METHODS = ("GET", "HEAD")


def prefix_of(request: Request) -> str:
    """The path that the app is mounted under, with a slash at its end."""
    return f"{request.scope.get('root_path', '').rstrip('/')}/"


def _cookie_name(request: Request) -> str:
    # Browsers share cookies among the ports of a host, and two servers must not sign each other out.
    return "leafwork-" + re.sub(r"[^A-Za-z0-9]", "", request.headers.get("host", ""))


def _session(token: str) -> str:
    """What the cookie holds in place of the token."""
    return hmac.new(token.encode(), b"leafwork session", "sha256").hexdigest()


def _same(given: str, wanted: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), wanted.encode())


def _offered_token(request: Request) -> str | None:
    scheme, _, credentials = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "basic":
        try:
            return base64.b64decode(credentials.encode()).decode(errors="replace").partition(":")[2]
        except binascii.Error:
            return None
    return credentials.strip() if scheme.lower() == "bearer" else None


class Access:
    def __init__(self, token: str | None, read_token: str | None, authorize: Authorize | None) -> None:
        if not token and not authorize:
            raise ConfigurationError("a server needs token=, LEAFWORK_TOKEN or your own authorize= function.")
        if token and token == read_token:
            raise ConfigurationError("the read-only token must differ from the other one.")
        given: dict[Role, str | None] = {"write": token, "read": read_token}
        self._tokens = {role: secret for role, secret in given.items() if secret}
        self._authorize = authorize
        for secret in self._tokens.values():
            if not re.fullmatch(r"[!-~]+", secret):
                raise ConfigurationError(
                    "a token must be printable ASCII without spaces, to fit in a header."
                )

    @property
    def takes_tokens(self) -> bool:
        return bool(self._tokens)

    def role_of_token(self, token: str) -> Role | None:
        return next((role for role, secret in self._tokens.items() if _same(token, secret)), None)

    def role_of_cookie(self, request: Request) -> Role | None:
        cookie = request.cookies.get(_cookie_name(request), "")
        return next((role for role, secret in self._tokens.items() if _same(cookie, _session(secret))), None)

    async def admit(self, request: Request, writes: bool) -> Role:
        """Raises 401 or 403."""
        token = _offered_token(request)
        role = token and self.role_of_token(token)
        if not role and (role := self.role_of_cookie(request)) and request.method not in SAFE_METHODS:
            _require_custom_header(request)
        if not role and self._authorize:
            answer = self._authorize(request)
            role = await answer if inspect.isawaitable(answer) else answer
        if role != "read" and role != "write":
            detail = "send the token as `Authorization: Bearer TOKEN`." if self._tokens else "sign in first."
            raise HTTPException(401, detail, {"WWW-Authenticate": 'Bearer realm="leafwork"'})
        if request.method not in SAFE_METHODS:
            refuse_other_sites(request)
        if writes and role == "read":
            raise HTTPException(403, "this access is read-only.")
        return role


def refuse_other_sites(request: Request) -> None:
    """A browser adds cookies and Basic passwords to any site's requests, but also says which site it was."""
    site, origin = request.headers.get("sec-fetch-site"), request.headers.get("origin")
    if site is not None:
        foreign = site not in ("same-origin", "none")
    else:
        foreign = origin is not None and origin.partition("://")[2] != request.headers.get("host")
    if foreign:
        raise HTTPException(403, "a page of another origin may not change anything here.")


def _require_custom_header(request: Request) -> None:
    """A form cannot set a header, and a script of another origin is not allowed to."""
    if "x-requested-with" not in request.headers:
        raise HTTPException(403, "a change by cookie needs the header X-Requested-With. Or send the token.")


def sign_in(request: Request, response: Response, token: str) -> None:
    secure = request.scope["scheme"] == "https"
    response.set_cookie(
        _cookie_name(request), _session(token), path=prefix_of(request), secure=secure, httponly=True
    )


def sign_out(request: Request, response: Response) -> None:
    response.delete_cookie(_cookie_name(request), path=prefix_of(request))
