"""A workspace's one GitHub webhook: signed deliveries about pull requests become events."""

import asyncio
from dataclasses import dataclass

from fastapi import APIRouter, Request, Response
from sqlalchemy import Connection
from starlette.exceptions import HTTPException

from ...api.routes.webhooks import Receipt
from ...api.routing import LimitedRoute
from ...control.runs.sent_secrets import workspace_secrets
from ...control.services import Services
from ...control.triggers.delivery_log import GITHUB_SOURCE, log_delivery, screen, without_credentials
from ...control.triggers.firing import Outcome, Verdict
from ...control.triggers.views import verdict_view
from ...engine.deliveries import Delivery, Unreadable, why_unverified
from ...engine.errors import NotFound
from ...engine.jsondata import Json, as_text
from ..spaces.tables import repo_by_name
from .events import Pull, PullEvents, is_approval, pull_from
from .models import Status
from .service import is_on_github
from .tables import settings_of

WEBHOOK_SECRET = "GITHUB_WEBHOOK_SECRET"

# What a pull request was before each action that changes its status.
_BEFORE: dict[str, Status | None] = {
    "opened": None,
    "ready_for_review": "draft",
    "converted_to_draft": "open",
    "closed": "open",
    "reopened": "closed",
}
router = APIRouter(route_class=LimitedRoute, tags=["github"])


@dataclass(frozen=True)
class _Change:
    repo: str
    pull: Pull
    was: Status | None = None
    approval: dict[str, Json] | None = None


def webhook_path(workspace: str) -> str:
    return f"/github/{workspace}/webhook"


def _change_in(delivery: Delivery) -> _Change | Verdict:
    payload, event = delivery.payload(), delivery.event
    action = payload.get("action")
    if event == "pull_request" and action in _BEFORE:
        return _Change(as_text(payload["repository"]["full_name"]), pull_from(payload["pull_request"]), _BEFORE[action])
    if event == "pull_request_review" and action == "submitted" and is_approval(review := payload["review"]):
        approval = {"id": int(review["id"]), "commit_id": review["commit_id"], "user": dict(review["user"] or {})}
        return _Change(as_text(payload["repository"]["full_name"]), pull_from(payload["pull_request"]), None, approval)
    return Verdict(Outcome.FILTERED, f"{event}{f'.{action}' if action else ''} changes no pull request's status.")


def _announce(connection: Connection, services: Services, workspace: str, change: _Change) -> Verdict:
    repo = repo_by_name(connection, workspace, change.repo)
    if not repo or not is_on_github(repo, settings_of(connection, workspace)):
        return Verdict(Outcome.FILTERED, f"{change.repo} is not registered. Use `stepwell github add`.")
    events = PullEvents(connection, services, repo, at_once=True)
    if change.approval:
        events.approve(change.pull, change.approval)
    else:
        events.update(change.pull, change.was)
    if not events.emitted:
        return Verdict(Outcome.DUPLICATE, "This, or something newer, is known already.")
    verdicts = (verdict for _, emitted in events.emitted for _, verdict in emitted.firings)
    first_run = next((verdict.run_id for verdict in verdicts if verdict.outcome is Outcome.STARTED), None)
    return Verdict(Outcome.EMITTED, ", ".join(event for event, _ in events.emitted), first_run)


@router.post(
    webhook_path("{workspace}"),
    status_code=202,
    responses={200: {"model": Receipt, "description": "Known already, or of no interest"}},
)
async def deliver_from_github(request: Request, response: Response, workspace: str) -> Receipt:
    """Answers once the delivery, its events and the runs that they start are stored."""
    services: Services = request.app.state.services
    found = await services.database.read(services.vault.get_secrets, workspace, [WEBHOOK_SECRET])
    if not (key := found.get(WEBHOOK_SECRET, "").strip()):
        raise NotFound(f"There is no webhook at this address. A workspace has one once {WEBHOOK_SECRET} is set.")
    headers, body = dict(request.headers), await request.body()
    delivery = without_credentials("POST", headers, "", body, None)

    def examine() -> _Change | Verdict:
        if reason := why_unverified("hmac", key, headers, body):
            return Verdict(Outcome.UNVERIFIED, reason)
        try:
            return _change_in(delivery)
        except Unreadable as error:
            return Verdict(Outcome.REFUSED, str(error))
        except (KeyError, TypeError, ValueError, AttributeError):
            return Verdict(Outcome.REFUSED, f"The body is not what GitHub sends for {delivery.event}.")

    read = await asyncio.to_thread(examine)
    unverified = isinstance(read, Verdict) and read.outcome is Outcome.UNVERIFIED
    known = await services.database.read(workspace_secrets, services.vault, workspace)
    screened = await asyncio.to_thread(screen, delivery, known, verified=not unverified)

    def store(connection: Connection) -> tuple[int, Verdict]:
        verdict = read if isinstance(read, Verdict) else _announce(connection, services, workspace, read)
        verdict, source = screened.masked(verdict), f"{GITHUB_SOURCE}{workspace}"
        return log_delivery(connection, services.vault, workspace, source, None, screened, verdict), verdict

    # A delivery that is refused is logged too.
    delivery_id, verdict = await services.transact(store)
    if isinstance(read, Verdict) and read.outcome in (Outcome.UNVERIFIED, Outcome.REFUSED):
        raise HTTPException(401 if unverified else 400, read.reason)
    if verdict.outcome is not Outcome.EMITTED:
        response.status_code = 200
    return {"deliveryId": delivery_id, **verdict_view(verdict)}
