"""Scripts and styles, under an address that changes with their content so that browsers may keep them."""

import gzip
import hashlib
from functools import cache
from pathlib import Path

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

FOLDER = Path(__file__).parent / "static"

_MEDIA_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}


@cache
def contents() -> dict[str, bytes]:
    paths = sorted(path for path in FOLDER.rglob("*") if path.is_file())
    return {path.relative_to(FOLDER).as_posix(): path.read_bytes() for path in paths}


@cache
def version() -> str:
    return hashlib.sha256(b"".join(contents().values())).hexdigest()[:12]


@cache
def _compressed(name: str) -> bytes:
    return gzip.compress(contents()[name])


async def asset(request: Request, name: str) -> Response:
    if name not in contents():
        raise HTTPException(404)
    headers = {"Cache-Control": "private, max-age=31536000, immutable", "Vary": "Accept-Encoding"}
    media_type = _MEDIA_TYPES.get(Path(name).suffix, "text/plain")
    if "gzip" in request.headers.get("accept-encoding", ""):
        return Response(_compressed(name), 200, {**headers, "Content-Encoding": "gzip"}, media_type)
    return Response(contents()[name], 200, headers, media_type)
