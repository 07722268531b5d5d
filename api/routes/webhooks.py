"""Deliveries from outside. The address holds the webhook's token, so no other token is asked for."""

from fastapi import APIRouter, Request, Response
from starlette.exceptions import HTTPException

from ...control.services import Services
from ...control.triggers.firing import Outcome
from ...control.triggers.views import VerdictView, verdict_view
from ...control.triggers.webhooks import Unverified, find_webhook, receive
from ...engine.deliveries import Unreadable, Unsupported
from ...engine.errors import NotFound
from ...engine.jsondata import encode
from ..routing import LimitedRoute

router = APIRouter(route_class=LimitedRoute, tags=["webhooks"])


class Receipt(VerdictView):
    deliveryId: int


@router.post(
    "/webhooks/{token}",
    status_code=202,
    response_model=Receipt,
    responses={200: {"model": Receipt, "description": "A duplicate, or filtered out"}},
)
async def deliver_webhook(request: Request, token: str) -> Response:
    """Answers once the delivery, and the run that it starts, are stored."""
    services: Services = request.app.state.services
    webhook = await services.database.read_inline(find_webhook, services.vault, token)
    query = request.scope["query_string"].decode(errors="replace")
    try:
        delivery_id, verdict = await receive(
            services, webhook, request.method, dict(request.headers.items()), query, await request.body()
        )
    except Unverified as error:
        challenge = {"WWW-Authenticate": 'Basic realm="webhook"'} if webhook.spec.auth == "basic" else None
        raise HTTPException(401, str(error), challenge) from None
    except Unreadable as error:
        raise HTTPException(415 if isinstance(error, Unsupported) else 400, str(error)) from None
    if verdict.outcome is Outcome.OFF:
        raise NotFound("This webhook is switched off.")
    receipt: Receipt = {"deliveryId": delivery_id, **verdict_view(verdict)}
    status = 200 if verdict.outcome in (Outcome.DUPLICATE, Outcome.FILTERED) else 202
    return Response(encode(receipt), status, media_type="application/json")
