"""Requests that an Activepieces flow answers or waits for. The address holds a token, so no other is asked for."""

import asyncio
from html import escape

from fastapi import APIRouter, Request, Response
from fastapi.responses import HTMLResponse
from starlette.exceptions import HTTPException

from ...api.routes.webhooks import deliver_webhook
from ...api.routing import LimitedRoute
from ...control.services import Services
from ...control.triggers.delivery_log import without_credentials
from ...control.triggers.webhooks import find_webhook
from ...engine.errors import Conflict, NotFound, Refused
from ...engine.jsondata import decode, encode
from ...engine.results import GATE
from ...engine.scheduler.progress import RunStatus
from .actions.waiting import RESUME_HEADER
from .service import REPLY_SECONDS, decide_by_link, read_link, reply_of, resume_with, wait_of

router = APIRouter(route_class=LimitedRoute, tags=["webhooks"], include_in_schema=False)

_OTHER_METHODS = ["GET", "PUT", "PATCH", "DELETE"]
# A flow's reply is served from the API's own origin, so it may neither run as that origin nor set its cookies.
_CONFINED = {"content-security-policy": "sandbox allow-forms allow-scripts", "x-content-type-options": "nosniff"}
_PRIVATE = {"cache-control": "no-store", "referrer-policy": "no-referrer"}
_PAGE = '<!doctype html><meta name="viewport" content="width=device-width"><title>Stepwell</title><p>{}</p>{}'


@router.api_route("/webhooks/{token}", methods=_OTHER_METHODS)
async def deliver_to_flow(request: Request, token: str) -> Response:
    """A flow's webhook takes any method."""
    if (
        await request.app.state.services.database.read(find_webhook, request.app.state.services.vault, token)
    ).trigger.spec.catch is None:
        raise HTTPException(405, "This webhook takes POST.", {"Allow": "POST"})
    return await deliver_webhook(request, token)


@router.api_route("/webhooks/{token}/sync", methods=["POST", *_OTHER_METHODS])
async def deliver_and_wait(request: Request, token: str) -> Response:
    """Answers with the flow's own reply."""
    if (
        await request.app.state.services.database.read(find_webhook, request.app.state.services.vault, token)
    ).trigger.spec.catch is None:
        raise NotFound("Only the webhook of an Activepieces flow replies. Leave /sync out.")
    receipt = decode((await deliver_webhook(request, token)).body)
    if not receipt["runId"]:
        raise Conflict(f"The request started no run. {receipt['reason']}")
    return await _reply(request, receipt["runId"], 0)


@router.api_route("/resume/{token}", methods=["POST", *_OTHER_METHODS])
@router.api_route("/resume/{token}/sync", methods=["POST", *_OTHER_METHODS])
async def resume_flow(request: Request, token: str) -> Response:
    services: Services = request.app.state.services
    link = read_link(services.vault, token)
    if link.kind != GATE:
        query, headers = request.scope["query_string"].decode(errors="replace"), dict(request.headers.items())
        delivery = without_credentials(request.method, headers, query, await request.body(), token)
        payload = await asyncio.to_thread(delivery.payload, read_xml=True)
        given = {"body": payload, "headers": delivery.headers, "queryParams": delivery.query}
        wait = await wait_of(services, link)
        await services.transact(resume_with, services, wait, given)
        return await _reply(request, wait.run_id, link.answered + 1)
    if (action := request.query_params.get("action")) not in ("approve", "disapprove"):
        raise Refused("The link must end in ?action=approve or ?action=disapprove.")
    wait = await wait_of(services, link)
    if request.method != "POST":
        # Mail scanners and chat previews fetch every link that they see.
        button = f'<form method="post"><button>{action.capitalize()}</button></form>'
        return HTMLResponse(_PAGE.format(escape(wait.details["prompt"]), button), headers=_PRIVATE)
    await services.transact(decide_by_link, services.values, wait, action == "approve")
    return HTMLResponse(_PAGE.format(f"{action.capitalize()}d.", ""), headers=_PRIVATE)


async def _reply(request: Request, run_id: str, number: int) -> Response:
    reply = await reply_of(request.app.state.services, run_id, number)
    if reply is None:
        raise HTTPException(408, f"The run {run_id} has not replied in {REPLY_SECONDS} s. It goes on.")
    if reply is RunStatus.COMPLETED:
        return Response(status_code=204)
    if isinstance(reply, RunStatus):
        raise HTTPException(500, f"The run {run_id} has ended as {reply} with no reply.")
    given = {name.lower(): value.encode().decode("latin-1") for name, value in reply["headers"].items()}
    headers = {name: value for name, value in given.items() if name not in ("set-cookie", "connection")}
    if headers.get(RESUME_HEADER, "").startswith("/"):
        headers[RESUME_HEADER] = str(request.base_url).rstrip("/") + headers[RESUME_HEADER]
    body, status = reply["body"], reply["status"]
    is_text = isinstance(body, str)
    content = b"" if body is None or status in (204, 304) else body.encode() if is_text else encode(body)
    return Response(content, status, headers | _CONFINED, "text/plain" if is_text else "application/json")
