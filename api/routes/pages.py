"""The web UI's files. They hold no data, so they need no token."""

import gzip
import mimetypes
from functools import lru_cache
from pathlib import Path

from fastapi import APIRouter, HTTPException, Request, Response

from ...app import features

router = APIRouter(include_in_schema=False)

_STATIC = Path(__file__).resolve().parents[1] / "static"
_SECTIONS = [section for feature in features().values() for section in feature.pages]
_HEADERS = {
    # The code editor writes style elements. With no other host allowed, a style has nowhere to send anything.
    "Content-Security-Policy": "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; "
    "object-src 'none'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
}


def page() -> Response:
    """Every view's address gives the same page, which reads the address."""
    if not (index := _STATIC / "index.html").is_file():
        raise HTTPException(404, "This copy of Stepwell was installed without its web UI. Install it again.")
    return Response(index.read_bytes(), headers=_HEADERS | {"Cache-Control": "no-cache"}, media_type="text/html")


for _address in ("/", *(f"/{section}{rest}" for section in _SECTIONS for rest in ("", "/{rest:path}"))):
    router.add_api_route(_address, page, methods=["GET", "HEAD"])


@router.get("/assets/{name}")
def asset(request: Request, name: str) -> Response:
    """A file's name holds a digest of its content, so it may be kept for good."""
    file = next((file for file in _STATIC.glob("assets/*") if file.name == name), None)
    if file is None:
        raise HTTPException(404, "The web UI has no such file. Reload the page.")
    headers = _HEADERS | {"Cache-Control": "public, max-age=31536000, immutable", "Vary": "Accept-Encoding"}
    media_type = mimetypes.guess_type(name)[0]
    if "gzip" in request.headers.get("accept-encoding", ""):
        return Response(_compressed(file), headers=headers | {"Content-Encoding": "gzip"}, media_type=media_type)
    return Response(file.read_bytes(), headers=headers, media_type=media_type)


@lru_cache(maxsize=64)
def _compressed(file: Path) -> bytes:
    return gzip.compress(file.read_bytes(), 5)
