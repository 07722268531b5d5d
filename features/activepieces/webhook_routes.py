"""Calls from the services that pieces have registered with. The address holds the token, so no other is asked for."""

import asyncio

from fastapi import APIRouter, Request, Response
from fastapi.responses import HTMLResponse, PlainTextResponse
from starlette.exceptions import HTTPException

from ...api.routing import LimitedRoute
from ...control.services import Services
from ...engine.deliveries import Unreadable, Unsupported
from ...engine.jsondata import Json, as_text
from .pauses import resume_by_request
from .triggers.inbox import Unavailable, listening_at, read_request, receive

router = APIRouter(route_class=LimitedRoute, tags=["webhooks"])

# A handshake repeats what its sender wrote, which no browser may take for a page of ours.
_INERT = {"content-security-policy": "sandbox; default-src 'none'", "x-content-type-options": "nosniff"}
_CONFIRMATION = """<!doctype html><html lang="en"><meta name="viewport" content="width=device-width">
<title>Stepwell</title><form method="post"><p>A pipeline is waiting for the answer that this link gives.</p>
<button>Send this answer</button></form></html>"""


@router.post("/piece-webhooks/{token}")
@router.api_route("/piece-webhooks/{token}", methods=["GET", "HEAD", "PUT", "PATCH", "DELETE"], include_in_schema=False)
async def deliver_to_piece(request: Request, token: str) -> Response:
    """Answers once the request is stored, or with the piece's answer to a handshake."""
    services: Services = request.app.state.services
    subscription = await services.database.read(listening_at, token)
    try:
        answer = await receive(services, subscription, await _as_pieces_take_it(request, token))
    except Unavailable as error:
        raise HTTPException(503, str(error)) from None
    body = answer.get("body", {})
    headers = {name.lower(): as_text(value) for name, value in (answer.get("headers") or {}).items()}
    kind = "text/plain" if isinstance(body, str) else "application/json"
    return Response(as_text(body), answer.get("status") or 200, headers | _INERT, kind)


@router.post("/piece-callbacks/{token}")
async def call_back(request: Request, token: str) -> Response:
    """Resumes a step whose piece has paused. The first request decides."""
    await resume_by_request(request.app.state.services, token, await _as_pieces_take_it(request, token))
    return PlainTextResponse("Your answer has been recorded.\n")


@router.get("/piece-callbacks/{token}", include_in_schema=False)
async def ask_to_confirm(token: str) -> Response:
    """Chat and mail servers follow the links in a message, and that must not approve anything."""
    headers = {
        "content-security-policy": "default-src 'none'; frame-ancestors 'none'",
        "referrer-policy": "no-referrer",
    }
    return HTMLResponse(_CONFIRMATION, headers=headers)


async def _as_pieces_take_it(request: Request, token: str) -> dict[str, Json]:
    query, headers = request.scope["query_string"].decode(errors="replace"), dict(request.headers.items())
    try:
        return await asyncio.to_thread(read_request, request.method, headers, query, await request.body(), token)
    except Unreadable as error:
        raise HTTPException(415 if isinstance(error, Unsupported) else 400, str(error)) from None
