"""Deliveries from GitHub. They are signed, so no token is asked for."""

from fastapi import APIRouter, Request, Response
from starlette.exceptions import HTTPException

from ...api.routes.webhooks import Receipt
from ...api.routing import LimitedRoute
from ...control.services import Services
from ...control.triggers.deliveries import Unreadable
from ...control.triggers.firing import Outcome
from ...control.triggers.views import verdict_view
from ...control.triggers.webhooks import Unverified
from . import webhook

router = APIRouter(route_class=LimitedRoute, tags=["github"])


@router.post(
    webhook.webhook_path("{workspace}"),
    status_code=202,
    responses={200: {"model": Receipt, "description": "Known already, or of no interest"}},
)
async def deliver_from_github(request: Request, response: Response, workspace: str) -> Receipt:
    """Answers once the delivery, its events and the runs that they start are stored."""
    services: Services = request.app.state.services
    key = await services.database.read(webhook.webhook_key, services.vault, workspace)
    try:
        delivery_id, verdict = await webhook.receive(
            services, workspace, key, dict(request.headers), await request.body()
        )
    except (Unverified, Unreadable) as error:
        raise HTTPException(401 if isinstance(error, Unverified) else 400, str(error)) from None
    if verdict.outcome is not Outcome.EMITTED:
        response.status_code = 200
    return {"deliveryId": delivery_id, **verdict_view(verdict)}
