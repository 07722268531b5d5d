"""Meetings: a transcript that was handed in, and what a pipeline made of it."""

import time
import uuid
from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection, Row, delete, select
from typing_extensions import TypedDict

from ...control.events.emitting import emit
from ...control.services import Services
from ...control.times import iso
from ...engine.definition import Identifier, Spec
from ...engine.errors import NotFound
from ...engine.jsondata import Json
from ...store.database import insert
from .tables import meetings
from .transcripts import Transcript

_LONG = ("notes", "user_notes", "summary_instructions", "transcript")


class NewMeeting(Spec):
    id: Identifier | None = None
    transcript: str
    title: str | None = None
    user_notes: str | None = None
    summary_instructions: str | None = None


class ActionItem(TypedDict):
    text: str
    owner: str | None


class MeetingSummary(TypedDict):
    id: str
    title: str | None
    summary: str | None
    speakers: list[str]
    speakerNames: dict[str, str]
    actionItems: list[ActionItem]
    decisions: list[str]
    createdAt: str | None


class Meeting(MeetingSummary):
    notes: str | None
    userNotes: str | None
    transcript: str | None


class AddedMeeting(Meeting):
    runIds: list[str]


def meeting_summary(row: Row[Any]) -> MeetingSummary:
    return {
        "id": row.id,
        "title": row.title or None,
        "summary": row.summary,
        "speakers": row.speakers or [],
        "speakerNames": row.speaker_names or {},
        "actionItems": row.action_items or [],
        "decisions": row.decisions or [],
        "createdAt": iso(row.created_at),
    }


def by_id(connection: Connection, workspace: str, meeting_id: str) -> Row[Any] | None:
    return connection.execute(select(meetings).filter_by(workspace_id=workspace, id=meeting_id)).first()


def find_meeting(connection: Connection, workspace: str, meeting_id: str) -> Meeting:
    if not (row := by_id(connection, workspace, meeting_id)):
        raise NotFound(f"There is no meeting '{meeting_id}'.")
    return {
        **meeting_summary(row),
        "notes": row.notes,
        "userNotes": row.user_notes or None,
        "transcript": row.transcript,
    }


def meeting_page(connection: Connection, workspace: str, before: int | None, limit: int) -> Sequence[Row[Any]]:
    query = select(*(column for column in meetings.c if column.name not in _LONG)).filter_by(workspace_id=workspace)
    query = query.order_by(meetings.c.number.desc()).limit(limit)
    return connection.execute(query if before is None else query.where(meetings.c.number < before)).all()


def save_parts(connection: Connection, workspace: str, meeting_id: str, parts: dict[str, Json]) -> None:
    statement = insert(connection, meetings).values(
        workspace_id=workspace, id=meeting_id, created_at=time.time(), **parts
    )
    connection.execute(statement.on_conflict_do_update(index_elements=["workspace_id", "id"], set_=parts))


def add_meeting(
    connection: Connection, services: Services, workspace: str, new: NewMeeting, read: Transcript
) -> AddedMeeting:
    """A known id gets the new transcript, and keeps its notes until they are written again."""
    meeting_id = new.id or uuid.uuid4().hex[:12]
    given = new.model_dump(by_alias=False, exclude={"id"}, exclude_none=True) | {"transcript": str(read)}
    save_parts(connection, workspace, meeting_id, given | {"speakers": read.speakers})
    payload = {"workspace_id": workspace, "meeting_id": meeting_id, **given}
    # A key of its own, so that a corrected transcript is written up even while the first still is.
    emitted = emit(connection, services, workspace, "MeetingRecordingStopped", payload, uuid.uuid4().hex)
    started = [verdict.run_id for _, verdict in emitted.firings if verdict.run_id]
    return {**find_meeting(connection, workspace, meeting_id), "runIds": started}


def delete_meeting(connection: Connection, services: Services, workspace: str, meeting_id: str) -> None:
    find_meeting(connection, workspace, meeting_id)
    connection.execute(delete(meetings).filter_by(workspace_id=workspace, id=meeting_id))
