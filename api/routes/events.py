"""Emitting an event."""

from typing_extensions import TypedDict

from ...control.events import emit
from ...engine.definition import Key, Spec
from ...engine.jsondata import Json
from ..routing import Operator, TheHub, workspace_router
from .runs import DedupeKey

router = workspace_router("events")


class EventRequest(Spec):
    event: Key
    payload: dict[str, Json] | None = None
    dedupe_key: DedupeKey | None = None


class EmittedView(TypedDict):
    id: int
    duplicate: bool
    resumed: int


@router.post("/events")
async def emit_event(hub: TheHub, caller: Operator, request: EventRequest) -> EmittedView:
    """Answers once the event is stored."""
    emitted = await hub.transact(emit, caller.workspace, request.event, request.payload or {}, request.dedupe_key)
    return {"id": emitted.id, "duplicate": emitted.duplicate, "resumed": emitted.resumed}
