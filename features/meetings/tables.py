"""Meetings. They outlive the runs that wrote them up."""

import time
from typing import NamedTuple

from sqlalchemy import Column, Connection, Index, delete, null, select

from ...engine.jsondata import Json
from ...store.database import all_rows, first_row, insert
from ...store.tables import Packed, Serial, table_of
from .models import ActionItem

_SHORT_COLUMNS = ("title", "summary", "speakers", "speaker_names", "action_items", "decisions")
_LONG_COLUMNS = ("notes", "user_notes", "summary_instructions", "transcript")


class MeetingRow(NamedTuple):
    number: int
    workspace_id: str
    id: str
    title: str | None
    summary: str | None
    speakers: list[str] | None
    speaker_names: dict[str, str] | None
    action_items: list[ActionItem] | None
    decisions: list[str] | None
    created_at: float
    notes: str | None
    user_notes: str | None
    summary_instructions: str | None
    transcript: str | None


meetings = table_of(
    "meetings",
    MeetingRow,
    Column("number", Serial, primary_key=True),
    *(Column(name, Packed()) for name in (*_SHORT_COLUMNS, *_LONG_COLUMNS)),
    Index(None, "workspace_id", "id", unique=True),
    sqlite_autoincrement=True,
)


def by_id(connection: Connection, workspace: str, meeting_id: str) -> MeetingRow | None:
    return first_row(connection, MeetingRow, select(meetings).filter_by(workspace_id=workspace, id=meeting_id))


def page(connection: Connection, workspace: str, before: int | None, limit: int) -> list[MeetingRow]:
    """Newest first. The long columns are not read, and are None."""
    columns = (null() if column.name in _LONG_COLUMNS else column for column in meetings.c)
    query = select(*columns).where(meetings.c.workspace_id == workspace)
    if before is not None:
        query = query.where(meetings.c.number < before)
    return all_rows(connection, MeetingRow, query.order_by(meetings.c.number.desc()).limit(limit))


def save_parts(connection: Connection, workspace: str, meeting_id: str, parts: dict[str, Json]) -> None:
    """Replaces these columns and keeps the others. Makes the meeting if it is new."""
    statement = insert(connection, meetings).values(
        workspace_id=workspace, id=meeting_id, created_at=time.time(), **parts
    )
    connection.execute(statement.on_conflict_do_update(index_elements=["workspace_id", "id"], set_=parts))


def remove(connection: Connection, workspace: str, meeting_id: str) -> None:
    connection.execute(delete(meetings).filter_by(workspace_id=workspace, id=meeting_id))
