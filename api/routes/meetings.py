"""Handing in a meeting's transcript, and reading what was made of it."""

import asyncio

from ...activities.transcripts import read_transcript
from ...control import meetings
from ...control.meetings import AddedMeeting, Meeting, MeetingSummary, NewMeeting
from ...engine.errors import Refused
from ..routing import Editor, Limit, NumberCursor, Operator, Page, TheHub, Viewer, page_of, workspace_router

router = workspace_router("meetings")


@router.post("/meetings")
async def add_meeting(hub: TheHub, caller: Operator, request: NewMeeting) -> AddedMeeting:
    """Takes a transcript in text, WebVTT or SRT, and emits MeetingRecordingStopped."""
    try:
        read = await asyncio.to_thread(read_transcript, request.transcript)
    except ValueError as error:
        raise Refused(f"This cannot be read: {error}.") from None
    return await hub.transact(meetings.add_meeting, caller.workspace, request, read)


@router.get("/meetings")
async def list_meetings(
    hub: TheHub, caller: Viewer, limit: Limit = 50, cursor: NumberCursor = None
) -> Page[MeetingSummary]:
    """Newest first."""
    rows = await hub.database.read(meetings.meeting_page, caller.workspace, cursor, limit + 1)
    return page_of(rows, limit, meetings.meeting_summary, lambda row: row.number)


@router.get("/meetings/{id:path}")
async def get_meeting(hub: TheHub, caller: Viewer, id: str) -> Meeting:
    return await hub.database.read(meetings.find_meeting, caller.workspace, id)


@router.delete("/meetings/{id:path}", status_code=204)
async def delete_meeting(hub: TheHub, caller: Editor, id: str) -> None:
    await hub.transact(meetings.delete_meeting, caller.workspace, id)
