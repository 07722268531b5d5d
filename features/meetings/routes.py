"""Handing in a meeting's transcript, and reading what was made of it."""

import asyncio
import uuid

from ...api.routing import Editor, Limit, NumberCursor, Operator, Page, TheServices, Viewer, page_of, workspace_router
from ...engine.errors import Refused
from . import service, tables
from .models import AddedMeeting, Meeting, MeetingSummary, NewMeeting
from .transcripts import read_transcript

router = workspace_router("meetings")


@router.post("/meetings")
async def add_meeting(services: TheServices, caller: Operator, request: NewMeeting) -> AddedMeeting:
    """Takes a transcript in text, WebVTT or SRT, and emits MeetingRecordingStopped."""
    try:
        read = await asyncio.to_thread(read_transcript, request.transcript)
    except ValueError as error:
        raise Refused(f"This cannot be read: {error}.") from None
    meeting_id = request.id or uuid.uuid4().hex[:12]
    return await services.transact(service.add_meeting, services, caller, meeting_id, request, read)


@router.get("/meetings")
async def list_meetings(
    services: TheServices, caller: Viewer, limit: Limit = 50, cursor: NumberCursor = None
) -> Page[MeetingSummary]:
    """Newest first."""
    rows = await services.database.read(tables.page, caller.workspace, cursor, limit + 1)
    return page_of(rows, limit, service.meeting_summary, lambda row: row.number)


@router.get("/meetings/{id:path}")
async def get_meeting(services: TheServices, caller: Viewer, id: str) -> Meeting:
    return await services.database.read(service.find_meeting, caller.workspace, id)


@router.delete("/meetings/{id:path}", status_code=204)
async def delete_meeting(services: TheServices, caller: Editor, id: str) -> None:
    await services.transact(service.delete_meeting, caller.workspace, id)
