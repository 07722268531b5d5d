"""Pausing a pipeline or a workspace. Runs are still accepted, and wait in the store until it is resumed."""

import time

from sqlalchemy import Connection
from typing_extensions import TypedDict

from ...engine.durations import iso
from ...engine.scheduler.progress import RunStatus
from ...store import outbox, pauses, pipelines, queues, runs
from ...store.tables.pauses import WHOLE_WORKSPACE, Pause
from ...store.tables.runs import PipelineRun
from ...store.vault import Vault
from ..access import audit
from ..callers import Caller
from .sent_secrets import without_secrets


class PauseView(TypedDict):
    templateId: str | None
    """None for the whole workspace."""
    reason: str | None
    pausedBy: str
    pausedAt: str


class ListedPause(PauseView):
    queued: int
    """How many runs wait under it."""


class Resumed(TypedDict):
    wasPaused: bool
    released: int
    """How many runs no pause holds any longer. Some may still wait for a place."""
    stillPaused: list[ListedPause]
    """The other pauses over what was resumed, or within it."""


def pause(
    connection: Connection, vault: Vault, caller: Caller, template_id: str | None, reason: str | None
) -> ListedPause:
    """Pausing again changes only the reason, if one is given."""
    workspace, name = caller.workspace, template_id or WHOLE_WORKSPACE
    if template_id:
        pipelines.find(connection, workspace, template_id)
    reason = without_secrets(connection, vault, workspace, {"reason": (reason or "").strip()})["reason"] or None
    pauses.lock(connection, workspace)
    made = pauses.by_id(connection, workspace, name) or Pause(workspace, name, None, caller.name, time.time())
    made = made._replace(reason=reason or made.reason)
    pauses.put(connection, made)
    outbox.hold(connection, pauses.covered_by(made))
    audit.record(connection, caller, "pause", _subject(template_id), reason=reason)
    return _listed(connection, made)


def resume(connection: Connection, caller: Caller, template_id: str | None) -> Resumed:
    workspace, name, released = caller.workspace, template_id or WHOLE_WORKSPACE, 0
    pauses.lock(connection, workspace)
    if ended := pauses.by_id(connection, workspace, name):
        pauses.remove(connection, workspace, name)
        freed = pauses.covered_by(ended) & ~pauses.IS_PAUSED
        released = pauses.count_runs(connection, freed)
        queues.admit_resumed(connection, workspace, freed)
    elif template_id:
        pipelines.find(connection, workspace, template_id)
    audit.record(connection, caller, "resume", _subject(template_id), released=released)
    left = [one for one in all_pauses(connection, workspace) if None in (template_id, one["templateId"])]
    return {"wasPaused": ended is not None, "released": released, "stillPaused": left}


def all_pauses(connection: Connection, workspace: str) -> list[ListedPause]:
    """The workspace's own comes first."""
    return [_listed(connection, one) for one in pauses.of_workspace(connection, workspace)]


def pause_holding(connection: Connection, run: PipelineRun) -> PauseView | None:
    if run.status != RunStatus.QUEUED or run.cancel_reason:
        return None
    found = pauses.over(connection, run.workspace_id, run.template_id, is_call=run.parent_wait_id is not None)
    return _view(found) if found and (not run.admitted or outbox.is_held(connection, run.id)) else None


def is_held(connection: Connection, run_id: str) -> bool:
    run = runs.by_id(connection, run_id)
    return run is not None and pause_holding(connection, run) is not None


def _subject(template_id: str | None) -> str:
    return f"templates/{template_id}" if template_id else "workspace"


def _view(one: Pause) -> PauseView:
    return {
        "templateId": one.template_id or None,
        "reason": one.reason,
        "pausedBy": one.paused_by,
        "pausedAt": iso(one.paused_at),
    }


def _listed(connection: Connection, one: Pause) -> ListedPause:
    return {**_view(one), "queued": pauses.count_runs(connection, pauses.covered_by(one))}
