"""The SQL of subscriptions, and of the requests that wait for their pieces."""

import time
from typing import NamedTuple

from sqlalchemy import Connection, delete, func, select, update

from ....engine.jsondata import Json
from ....store.database import all_rows, first_row, insert
from ....store.tables.templates import templates
from ....store.tables.triggers import TriggerRow, triggers
from ..tables import piece_inbox, subscriptions

PIECE = "piece"


class SubscriptionRow(NamedTuple):
    trigger_id: str
    workspace_id: str
    template_id: str
    token_digest: str
    sealed_token: bytes
    revision: int
    state: Json


class InboxRow(NamedTuple):
    id: int
    workspace_id: str
    trigger_id: str
    dedupe_key: str | None
    failures: int
    due_at: float
    sealed_request: bytes


def subscriptions_where(connection: Connection, **filters: str) -> list[SubscriptionRow]:
    return all_rows(connection, SubscriptionRow, select(subscriptions).filter_by(**filters))


def subscribed_triggers(connection: Connection, **filters: str) -> dict[str, tuple[TriggerRow, bool]]:
    """Those of these subscriptions, by id, each with whether its template is enabled."""
    its_template = (templates.c.workspace_id == triggers.c.workspace_id) & (templates.c.id == triggers.c.template_id)
    ids = select(subscriptions.c.trigger_id).filter_by(**filters)
    query = select(triggers, templates.c.enabled).join(templates, its_template).where(triggers.c.id.in_(ids))
    return {row.id: (TriggerRow(*row[:-1]), row[-1]) for row in connection.execute(query)}


def unsubscribed_triggers(connection: Connection) -> list[TriggerRow]:
    query = select(triggers).filter_by(event=PIECE).where(triggers.c.id.not_in(select(subscriptions.c.trigger_id)))
    return all_rows(connection, TriggerRow, query)


def add_subscription(connection: Connection, **values: object) -> None:
    connection.execute(insert(connection, subscriptions).values(values).on_conflict_do_nothing())


def change_subscription(connection: Connection, values: dict[str, object], **filters: object) -> bool:
    """Whether there was one to change."""
    return bool(connection.execute(update(subscriptions).filter_by(**filters).values(values)).rowcount)


def remove_subscription(connection: Connection, trigger_id: str) -> None:
    for table in (piece_inbox, subscriptions):
        connection.execute(delete(table).filter_by(trigger_id=trigger_id))


def count_deliveries(connection: Connection, trigger_id: str) -> int:
    return connection.execute(select(func.count()).where(piece_inbox.c.trigger_id == trigger_id)).scalar_one()


def add_delivery(connection: Connection, workspace: str, trigger_id: str, key: str | None, sealed: bytes) -> None:
    row = {"workspace_id": workspace, "trigger_id": trigger_id, "dedupe_key": key, "sealed_request": sealed}
    connection.execute(piece_inbox.insert().values(**row, failures=0, due_at=0))


def with_due_deliveries(connection: Connection) -> set[str]:
    return set(
        connection.scalars(select(piece_inbox.c.trigger_id).where(piece_inbox.c.due_at <= time.time()).distinct())
    )


def next_delivery(connection: Connection, trigger_id: str) -> InboxRow | None:
    due = select(piece_inbox).filter_by(trigger_id=trigger_id).where(piece_inbox.c.due_at <= time.time())
    return first_row(connection, InboxRow, due.order_by(piece_inbox.c.id).limit(1))


def postpone_delivery(connection: Connection, delivery_id: int, failures: int, due_at: float) -> None:
    connection.execute(update(piece_inbox).filter_by(id=delivery_id).values(failures=failures, due_at=due_at))


def remove_delivery(connection: Connection, delivery_id: int) -> None:
    connection.execute(delete(piece_inbox).filter_by(id=delivery_id))
