"""Telling a workspace's Slack-compatible webhook of each gate that waits."""

import asyncio
import logging
import time
from typing import Any

from sqlalchemy import Connection, Row, select, update

from ...control.services import Services
from ...control.times import iso
from ...engine.errors import OutcomeUnknown, StepError
from ...engine.results import GATE
from ...store import waits
from ...store.database import insert
from ...store.tables.access import secrets
from ...store.tables.runs import runs
from ...store.tables.runs import waits as waits_table
from . import slack
from .tables import gate_announcements as announcements

logger = logging.getLogger(__name__)

_AT_ONCE = 20
_SEND_SECONDS = 20
_LEASE_SECONDS = 60
_MOST_TRIES = 10
_PROMPT_CHARS = 2_500


async def announce_gates(services: Services) -> bool:
    """Whether one is left to try again. The store has the list, so a crash loses none, and each is sent once."""
    if webhooks := await services.database.read(_workspaces_with_webhook):
        await asyncio.gather(*(_announce_in(services, workspace) for workspace in webhooks))
    return bool(webhooks) and await services.database.read(_any_left)


def _any_left(connection: Connection) -> bool:
    query = select(announcements.c.wait_id).join(waits_table, waits_table.c.id == announcements.c.wait_id)
    return connection.scalar(query.where(announcements.c.due_at.is_not(None), waits.is_waiting()).limit(1)) is not None


def _workspaces_with_webhook(connection: Connection) -> list[str]:
    return list(connection.scalars(select(secrets.c.workspace_id).filter_by(name=slack.WEBHOOK_SECRET)))


async def _announce_in(services: Services, workspace: str) -> None:
    for gate in await services.database.read(_due, workspace):
        found = await services.database.read(services.vault.get_secrets, workspace, [slack.WEBHOOK_SECRET])
        url = found.get(slack.WEBHOOK_SECRET)
        if not url or not (tries := await services.database.write(_claim, gate)):
            continue
        again = None
        try:
            async with asyncio.timeout(_SEND_SECONDS):
                await slack.send(url, _text(services, gate))
        except (OutcomeUnknown, TimeoutError):
            logger.warning("The announcement of the gate %s may not have arrived.", gate.id)
        except StepError as error:
            logger.warning("The gate %s was not announced: %s", gate.id, error)
            if error.retry and tries < _MOST_TRIES:
                again = time.time() + max(error.retry_after or 0, 2 ** (tries - 1))
        await services.database.write(_set_due, gate.id, again)
        if again:
            # The next would meet the same rate limit or outage.
            return


def _due(connection: Connection, workspace: str) -> list[Row[Any]]:
    query = (
        select(waits_table, runs.c.template_name)
        .join(runs, runs.c.id == waits_table.c.run_id)
        .outerjoin(announcements, announcements.c.wait_id == waits_table.c.id)
        .where(waits_table.c.workspace_id == workspace, waits_table.c.kind == GATE, waits.is_waiting())
        .where(~runs.c.dry_run)
        .where(announcements.c.wait_id.is_(None) | (announcements.c.due_at <= time.time()))
    )
    return list(connection.execute(query.order_by(waits_table.c.opened_at).limit(_AT_ONCE)))


def _claim(connection: Connection, gate: Row[Any]) -> int | None:
    """Which try this is, or None if another process has it."""
    now, row = time.time(), {"wait_id": gate.id, "workspace_id": gate.workspace_id, "run_id": gate.run_id}
    statement = insert(connection, announcements).values(**row, tries=1, due_at=now + _LEASE_SECONDS)
    again = {"tries": announcements.c.tries + 1, "due_at": now + _LEASE_SECONDS}
    claim = statement.on_conflict_do_update(index_elements=["wait_id"], set_=again, where=announcements.c.due_at <= now)
    tries: int | None = connection.scalar(claim.returning(announcements.c.tries))
    return tries


def _set_due(connection: Connection, wait_id: str, due_at: float | None) -> None:
    connection.execute(update(announcements).filter_by(wait_id=wait_id).values(due_at=due_at))


def _text(services: Services, gate: Row[Any]) -> str:
    approvers = gate.details["approvers"]
    lines = (
        slack.escaped(f"{gate.template_name} waits for a decision at {gate.path}.", 500),
        slack.escaped(gate.details["prompt"], _PROMPT_CHARS),
        approvers and slack.escaped(f"Approvers: {', '.join(approvers)}", 500),
        gate.expires_at and f"Open until {iso(gate.expires_at)}.",
        f"`stepwell approve {gate.run_id}` or `stepwell reject {gate.run_id}`",
        slack.escaped(services.run_url(gate.workspace_id, gate.run_id) or ""),
    )
    return "\n".join(filter(None, lines))
