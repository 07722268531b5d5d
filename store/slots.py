"""Rows of slots: those that have had a run, and those that wait for a backfill to start them."""

from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, delete, exists, func, select, update

from ..engine.scheduler.progress import RunStatus
from .database import advisory_lock, all_rows, first_row, upsert
from .runs import IS_OPEN
from .tables.pipelines import pipelines
from .tables.runs import runs
from .tables.slots import Slot, UnknownSlots, WaitingSlot, slots, unknown_slots, waiting_slots

_ANY_WAITING = select(waiting_slots.c.template_id).limit(1)
_OF_RUN = select(slots).filter_by(run_id=bindparam("run"))


class Backlog(NamedTuple):
    """A pipeline's waiting slots."""

    workspace_id: str
    template_id: str
    waiting: int
    first_at: float
    last_at: float


def lock(connection: Connection, workspace: str, template_id: str) -> None:
    """So that a tick and a backfill cannot both find a slot free."""
    advisory_lock(connection, "slots", workspace, template_id)


def put(connection: Connection, slot: Slot) -> None:
    upsert(connection, slots, slot._asdict(), {"run_id": slot.run_id, "ending": None, "is_backfill": slot.is_backfill})


def of_run(connection: Connection, run_id: str) -> Slot | None:
    return first_row(connection, Slot, _OF_RUN, run=run_id)


def note_ending(connection: Connection, run_id: str, status: str) -> None:
    """A slot that has completed stays so."""
    is_not_completed = slots.c.ending.is_distinct_from(RunStatus.COMPLETED.value)
    connection.execute(update(slots).filter_by(run_id=run_id).where(is_not_completed).values(ending=status))


def between(connection: Connection, workspace: str, template_id: str, first: float, last: float) -> list[Slot]:
    query = select(slots).filter_by(workspace_id=workspace, template_id=template_id)
    return all_rows(connection, Slot, query.where(slots.c.planned_at.between(first, last)))


def unknown(connection: Connection, workspace: str, template_id: str) -> UnknownSlots | None:
    query = select(unknown_slots).filter_by(workspace_id=workspace, template_id=template_id)
    return first_row(connection, UnknownSlots, query)


def with_more_than(connection: Connection, count: int) -> list[tuple[str, str]]:
    """Workspaces and pipelines."""
    pipeline = slots.c.workspace_id, slots.c.template_id
    return list(map(tuple, connection.execute(select(*pipeline).group_by(*pipeline).having(func.count() > count))))


def forget_oldest(connection: Connection, workspace: str, template_id: str, keep: int) -> None:
    """Their stretch becomes unknown, so that a backfill does not take them for slots that never ran."""
    lock(connection, workspace, template_id)
    name = {"workspace_id": workspace, "template_id": template_id}
    newest_first = select(slots.c.planned_at).filter_by(**name).order_by(slots.c.planned_at.desc())
    if (last := connection.scalar(newest_first.offset(keep).limit(1))) is None:
        return
    first = connection.execute(select(func.min(slots.c.planned_at)).filter_by(**name)).scalar_one()
    was = unknown(connection, workspace, template_id) or UnknownSlots(workspace, template_id, first, last)
    stretch = {"first_at": min(first, was.first_at), "last_at": max(last, was.last_at)}
    upsert(connection, unknown_slots, name | stretch, stretch)
    connection.execute(delete(slots).filter_by(**name).where(slots.c.planned_at <= last))


def open_families(connection: Connection, workspace: str, template_id: str) -> set[str]:
    query = select(runs.c.family).filter_by(workspace_id=workspace, template_id=template_id).where(IS_OPEN)
    return set(connection.scalars(query))


def count_backfilling(connection: Connection, workspace: str) -> dict[str, int]:
    """Backfills' open runs, by pipeline."""
    query = select(runs.c.template_id, func.count()).where(IS_OPEN, runs.c.is_backfill)
    query = query.filter_by(workspace_id=workspace, parent_run_id=None).group_by(runs.c.template_id)
    return {row[0]: row[1] for row in connection.execute(query)}


def is_held_up(connection: Connection, workspace: str, template_id: str) -> bool:
    """Whether the pipeline has a backfill's run open, or a queued run or call that a pause has held."""
    families = select(runs.c.family).filter_by(workspace_id=workspace, template_id=template_id).where(IS_OPEN)
    kin = runs.alias()
    is_ahead = (kin.c.is_backfill & kin.c.finished_at.is_(None)) | (
        kin.c.was_paused & (kin.c.status == RunStatus.QUEUED.value)
    )
    return bool(connection.scalar(select(exists().where(kin.c.family.in_(families), is_ahead))))


def add_waiting(connection: Connection, rows: Sequence[WaitingSlot]) -> None:
    if rows:
        connection.execute(waiting_slots.insert(), [row._asdict() for row in rows])


def any_waiting(connection: Connection) -> bool:
    return connection.scalar(_ANY_WAITING) is not None


def waiting(connection: Connection, workspace: str, template_id: str, limit: int | None = None) -> list[WaitingSlot]:
    """Oldest first."""
    query = select(waiting_slots).filter_by(workspace_id=workspace, template_id=template_id)
    return all_rows(
        connection, WaitingSlot, query.order_by(waiting_slots.c.planned_at, waiting_slots.c.repo).limit(limit)
    )


def waiting_keys(connection: Connection, workspace: str, template_id: str) -> set[tuple[float, str]]:
    query = select(waiting_slots.c.planned_at, waiting_slots.c.repo)
    return set(map(tuple, connection.execute(query.filter_by(workspace_id=workspace, template_id=template_id))))


def remove_waiting(connection: Connection, workspace: str, template_id: str, **filters: object) -> int:
    statement = delete(waiting_slots).filter_by(workspace_id=workspace, template_id=template_id, **filters)
    return connection.execute(statement).rowcount


def backlogs(connection: Connection, *, only_enabled: bool = False, **filters: str) -> list[Backlog]:
    pipeline, at = (waiting_slots.c.workspace_id, waiting_slots.c.template_id), waiting_slots.c.planned_at
    query = select(*pipeline, func.count(), func.min(at), func.max(at)).filter_by(**filters).group_by(*pipeline)
    if only_enabled:
        is_its = (pipelines.c.workspace_id == pipeline[0]) & (pipelines.c.id == pipeline[1])
        query = query.having(exists().where(is_its, pipelines.c.enabled))
    return all_rows(connection, Backlog, query)
