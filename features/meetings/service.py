"""Meetings: a transcript that was handed in, and what a pipeline made of it."""

import uuid

from sqlalchemy import Connection

from ...activities.step_services import StepService
from ...control.callers import Caller
from ...control.events.emitting import emit
from ...control.services import Services
from ...engine.durations import iso
from ...engine.errors import NotFound
from ...engine.jsondata import Json
from . import tables
from .models import AddedMeeting, Meeting, MeetingSummary, NewMeeting
from .tables import MeetingRow
from .transcripts import Transcript


class Meetings(StepService):
    async def find(self, meeting_id: str) -> MeetingRow | None:
        return await self.services.database.read(tables.by_id, self.context.workspace_id, meeting_id)

    async def save(self, meeting_id: str, parts: dict[str, Json]) -> None:
        shown = {name: self.masked(part) for name, part in parts.items()}
        await self.services.database.write(tables.save_parts, self.context.workspace_id, meeting_id, shown)


def meeting_summary(row: MeetingRow) -> MeetingSummary:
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


def find_meeting(connection: Connection, workspace: str, meeting_id: str) -> Meeting:
    if not (row := tables.by_id(connection, workspace, meeting_id)):
        raise NotFound(f"There is no meeting '{meeting_id}'.")
    return {
        **meeting_summary(row),
        "notes": row.notes,
        "userNotes": row.user_notes or None,
        "transcript": row.transcript,
    }


def add_meeting(
    connection: Connection, services: Services, caller: Caller, meeting_id: str, new: NewMeeting, read: Transcript
) -> AddedMeeting:
    """A known id gets the new transcript, and keeps its notes until they are written again."""
    workspace, senders = caller.workspace, (caller.as_author,)
    given = new.model_dump(by_alias=False, exclude={"id"}, exclude_none=True) | {"transcript": str(read)}
    tables.save_parts(connection, workspace, meeting_id, given | {"speakers": read.speakers})
    payload = {"workspace_id": workspace, "meeting_id": meeting_id, **given}
    # A key of its own, so that a corrected transcript is written up even while the first still is.
    emitted = emit(
        connection,
        services,
        workspace,
        "MeetingRecordingStopped",
        payload,
        uuid.uuid4().hex,
        senders=senders,
        at_once=True,
    )
    started = [verdict.run_id for _, verdict in emitted.firings if verdict.run_id]
    return {**find_meeting(connection, workspace, meeting_id), "runIds": started}


def delete_meeting(connection: Connection, workspace: str, meeting_id: str) -> None:
    find_meeting(connection, workspace, meeting_id)
    tables.remove(connection, workspace, meeting_id)
