"""Counts a trigger's failures in a row, and decides when `TriggerFailed` is due. `events.alerts` emits it."""

import time

from sqlalchemy import Connection

from ...store import alerts
from ...store.tables.alerts import TriggerFailure

REFUSED, UNVERIFIED = "refused", "unverified"
_HOUR = 3600
DAY_SECONDS = 23 * _HOUR
"""A little less, so that a nightly schedule that keeps failing is reported every night."""
_IN_A_ROW = {REFUSED: 1, UNVERIFIED: 3}
_QUIET_SECONDS = {REFUSED: _HOUR, UNVERIFIED: DAY_SECONDS}
"""From one event to that of failures which began later. Anyone who has the address can send unverified deliveries."""
_SHOWN_SECONDS = 7 * 86_400


def note_failure(
    connection: Connection, workspace: str, source: str, outcome: str, template_id: str | None, event: str, reason: str
) -> None:
    now, was = time.time(), alerts.locked_failure(connection, workspace, source, outcome)
    announce_at, announced_at = (was.announce_at, was.announced_at) if was else (None, None)
    # Failures that have yet to be reported go on being counted, although it has worked in between.
    goes_on = was and (not was.is_over or announce_at is not None)
    count, first_at = (was.failures + 1, was.first_at) if was and goes_on else (1, now)
    if announce_at is None and count >= _IN_A_ROW[outcome]:
        if announced_at is None or announced_at > now or now >= announced_at + DAY_SECONDS:
            announce_at = now
        elif first_at > announced_at:
            announce_at = max(now, announced_at + _QUIET_SECONDS[outcome])
    row = workspace, source, outcome, template_id, event, reason, count, False, first_at, now, announce_at, announced_at
    alerts.put_failure(connection, TriggerFailure(*row))


def failing(connection: Connection, workspaces: list[str]) -> list[TriggerFailure]:
    """Those that have not worked since. A schedule will fire again, while a sender may never come back."""
    lately = time.time() - _SHOWN_SECONDS
    return [
        row
        for row in alerts.present_failures(connection, workspaces)
        if row.failures >= _IN_A_ROW[row.outcome] and (row.last_at > lately or row.event == "schedule")
    ]
