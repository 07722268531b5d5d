"""What a meeting is, as the API gives and takes it."""

from typing_extensions import TypedDict

from ...engine.definition import Identifier, Spec
from ...engine.event_types import EventType

EVENT_TYPES = (
    EventType(
        "MeetingRecordingStopped", "A meeting ended.", "meeting_id", "title user_notes transcript summary_instructions"
    ),
)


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
