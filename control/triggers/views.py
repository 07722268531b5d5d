"""Triggers, firings and deliveries as the API shows them."""

import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any, NotRequired

from sqlalchemy import Connection, Row, Table, select
from typing_extensions import TypedDict

from ...engine.errors import StepError
from ...engine.jsondata import Json
from ...engine.secret_names import without_pasted_keys
from ...engine.triggers import SCHEDULE, slots_after
from ...features.activepieces.triggers.subscriptions import PIECE, SubscriptionView, subscription_view
from ...store import templates
from ...store.tables.triggers import firings
from ..services import Services
from ..times import iso
from .firing import Outcome, Verdict
from .table import Trigger


class VerdictView(TypedDict):
    outcome: Outcome
    reason: str | None
    runId: str | None


class FiringView(VerdictView):
    id: int
    triggerId: str | None
    templateId: str | None
    event: str
    eventId: int | None
    deliveryId: int | None
    at: str


class DeliveryView(VerdictView):
    id: int
    triggerId: str
    templateId: str | None
    verified: bool
    event: str | None
    dedupeKey: str | None
    size: int
    at: str


class DeliveryDetail(DeliveryView):
    method: str
    headers: dict[str, str]
    query: dict[str, Json]
    body: str


class TriggerView(TypedDict):
    id: str
    templateId: str
    type: str
    event: str
    enabled: bool
    templateEnabled: bool
    settings: dict[str, Json]
    nextFirings: list[str]
    lastFiring: FiringView | None
    token: NotRequired[str]
    url: NotRequired[str]
    piece: NotRequired[SubscriptionView]


def trigger_view(
    connection: Connection, services: Services, trigger: Trigger, with_token: bool, preview: int = 5
) -> TriggerView:
    template = templates.by_id(connection, trigger.workspace, trigger.template_id)
    last = newest(connection, firings, trigger.workspace, {"trigger_id": trigger.id}, None, 1)
    slots = slots_after(trigger.spec, time.time()) if trigger.event == SCHEDULE and trigger.enabled else iter(())
    settings = trigger.spec.model_dump(exclude_defaults=True, exclude={"type", "enabled", "event"})
    view: TriggerView = {
        "id": trigger.id,
        "templateId": trigger.template_id,
        "type": trigger.spec.type,
        "event": trigger.event,
        "enabled": trigger.enabled,
        "templateEnabled": bool(template and template.enabled),
        "settings": without_pasted_keys(settings),
        "nextFirings": [iso(slot) for slot in islice(slots, preview)],
        "lastFiring": firing_view(last[0]) if last else None,
    }
    if trigger.event == PIECE:
        view["piece"] = subscription_view(connection, services, trigger.id, with_token)
    if with_token and trigger.sealed_token:
        # If the key that sealed it is lost, the trigger must still be listed, so that it can be rotated.
        with suppress(StepError):
            view["token"] = token = services.vault.open(trigger.sealed_token).decode()
            view["url"] = f"{services.base_url}/webhooks/{token}"
    return view


def newest(
    connection: Connection, log: Table, workspace: str, filters: Mapping[str, object], before: int | None, limit: int
) -> Sequence[Row[Any]]:
    """Of firings or deliveries, without the requests themselves. A filter that is None is left out."""
    given = {name: value for name, value in filters.items() if value is not None}
    columns = (column for column in log.c if column.name not in ("headers", "query", "body"))
    query = select(*columns).filter_by(workspace_id=workspace, **given).order_by(log.c.id.desc()).limit(limit)
    return connection.execute(query if before is None else query.where(log.c.id < before)).all()


def verdict_view(verdict: Verdict | Row[Any]) -> VerdictView:
    return {"outcome": Outcome(verdict.outcome), "reason": verdict.reason, "runId": verdict.run_id}


def firing_view(row: Row[Any]) -> FiringView:
    return {
        "id": row.id,
        "triggerId": row.trigger_id,
        "templateId": row.template_id,
        "event": row.event,
        **verdict_view(row),
        "eventId": row.event_id,
        "deliveryId": row.delivery_id,
        "at": iso(row.created_at),
    }


def delivery_view(row: Row[Any]) -> DeliveryView:
    return {
        "id": row.id,
        "triggerId": row.source,
        "templateId": row.template_id,
        "verified": row.verified,
        **verdict_view(row),
        "event": row.event,
        "dedupeKey": row.dedupe_key,
        "size": row.size,
        "at": iso(row.created_at),
    }


def delivery_detail(row: Row[Any]) -> DeliveryDetail:
    body = row.body.decode(errors="replace")
    return {**delivery_view(row), "method": row.method, "headers": row.headers, "query": row.query, "body": body}
