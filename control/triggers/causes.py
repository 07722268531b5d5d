"""What led to a run: the runs that called it, and the endings that started those."""

from typing import Any

from sqlalchemy import Connection, Row, select

from ...engine.event_types import ENDINGS
from ...store import runs
from ...store.runs import PipelineRun
from ...store.tables.events import events
from ...store.tables.triggers import firings
from .firing import Outcome


def ending_that_started(connection: Connection, run: PipelineRun) -> Row[Any, Any] | None:
    """The event's `payload` and the firing's `held_key`, if an ending started the first run of this one's family."""
    if not run.event_depth:
        return None
    query = select(firings.c.held_key, events.c.payload).join(events, events.c.id == firings.c.event_id)
    started = firings.c.run_id == run.family, firings.c.outcome == Outcome.STARTED.value, firings.c.event.in_(ENDINGS)
    return connection.execute(query.where(*started)).first()


def pipelines_behind(connection: Connection, ended: PipelineRun) -> set[str]:
    """Its own pipeline too."""
    found: dict[str, str] = {}
    run: PipelineRun | None = ended
    # Anyone may emit an ending, with any `runId`.
    while run and run.id not in found and run.workspace_id == ended.workspace_id:
        found[run.id] = run.template_id
        earlier = run.parent_run_id or ((cause := ending_that_started(connection, run)) and cause.payload["runId"])
        run = runs.by_id(connection, str(earlier)) if earlier else None
    return set(found.values())
