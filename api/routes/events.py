"""Emitting an event, and the catalogue of event types."""

from typing_extensions import TypedDict

from ...control.events.emitting import emit
from ...control.triggers.views import VerdictView, verdict_view
from ...engine.definition import Key, Spec
from ...engine.jsondata import Json
from ..routing import Operator, Page, TheServices, Viewer, workspace_router
from .runs import DedupeKey

router = workspace_router("events")


class EventRequest(Spec):
    event: Key
    payload: dict[str, Json] | None = None
    dedupe_key: DedupeKey | None = None


class EventFiring(VerdictView):
    templateId: str


class EmittedView(TypedDict):
    id: int
    duplicate: bool
    resumed: int
    firings: list[EventFiring]


class EventField(TypedDict):
    name: str
    type: str
    required: bool


class EventTypeView(TypedDict):
    event: str
    description: str
    fields: list[EventField]
    dedupeBy: list[str]


@router.post("/events")
async def emit_event(services: TheServices, caller: Operator, request: EventRequest) -> EmittedView:
    """Answers once the event, and the runs that it starts, are stored."""
    emitted = await services.transact(
        emit, services, caller.workspace, request.event, request.payload or {}, request.dedupe_key
    )
    return {
        "id": emitted.id,
        "duplicate": emitted.duplicate,
        "resumed": emitted.resumed,
        "firings": [{"templateId": one.template_id, **verdict_view(verdict)} for one, verdict in emitted.firings],
    }


@router.get("/event-types")
async def list_event_types(services: TheServices, caller: Viewer) -> Page[EventTypeView]:
    """Those whose payloads Stepwell knows. Any other topic works too."""
    items: list[EventTypeView] = [
        {
            "event": event,
            "description": known.description,
            "fields": [
                {"name": name, "type": kind, "required": known.requires(name)} for name, kind in known.fields.items()
            ],
            "dedupeBy": known.key_names,
        }
        for event, known in services.registry.event_types.items()
    ]
    return {"items": items, "next": None}
