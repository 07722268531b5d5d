"""Turning a gate's `notify` into notifications, at its opening and again at each reminder."""

import time

from sqlalchemy import Connection

from ...engine.durations import parse_duration
from ...engine.errors import Refused
from ...settings import Settings
from ...store import waits
from ...store.database import advisory_lock
from . import tables
from .recipients import NO_PUBLIC_URL, recipients
from .tables import Kind

_GATES_AT_ONCE = 50
_ROWS_AT_ONCE = 1000


def plan_some(connection: Connection, settings: Settings, workspace: str) -> None:
    """Few enough that the transaction keeps nobody waiting. A reminder also reaches who has joined a group since."""
    advisory_lock(connection, "notification plans", workspace)
    known: dict[str, list[tuple[Kind, str]]] = {}
    rows = 0
    for plan in tables.due_rows(connection, workspace, Kind.PLAN, _GATES_AT_ONCE):
        gate = waits.by_id(connection, plan.wait_id)
        entries, remind_after = (gate.details.get(name) if gate else None for name in ("notify", "remindAfter"))
        targets: set[tuple[Kind, str]] = set()
        problems = []
        for entry in dict.fromkeys(entries or ()):
            try:
                known[entry] = known.get(entry) or recipients(connection, workspace, entry)
                targets.update(known[entry])
            except Refused as refusal:
                problems.append(f"{entry} is not notified: {refusal}.")
        if targets and not settings.public_url:
            problems.append(f"{NO_PUBLIC_URL}.")
        if (problem := "\n".join(problems)) and problem != plan.problem:
            tables.add_to_logs(connection, [plan], problem)
        tables.make_due(connection, plan, sorted(targets))
        again = time.time() + parse_duration(remind_after) if entries and remind_after else None
        tables.change(connection, [plan], due_at=again, problem=problem or None)
        if (rows := rows + len(targets)) >= _ROWS_AT_ONCE:
            return
