"""Opening and changing tickets. A change, its events and the steps that it wakes are one transaction."""

import secrets
import time
from dataclasses import replace

from sqlalchemy import Connection, select, update

from ...activities.step_services import Actor
from ...control.events.emitting import emit
from ...control.services import Services
from ...engine.errors import Conflict, TooLarge
from ...engine.jsondata import Json, encode
from ...engine.limits import MB
from ...engine.results import shorten
from .models import NewTicket, Ticket, TicketEnding
from .tables import ticket_changes, tickets
from .views import TicketRow, find_ticket, ticket_view
from .waits import lock_tickets, resume_waiters

RESULT_BYTES = MB

_EVENT_OF = {
    "open": "TicketCreated",
    "assigned": "TicketAssigned",
    "completed": "TicketCompleted",
    "failed": "TicketFailed",
    "cancelled": "TicketCancelled",
}


def create_ticket(connection: Connection, services: Services, actor: Actor, new: NewTicket) -> Ticket:
    if earlier := _already_changed(connection, actor):
        return earlier
    row = new.model_dump(by_alias=False, include={"title", "body", "url", "repo_full_name"}) | {
        "id": f"t-{secrets.token_hex(6)}",
        "workspace_id": actor.workspace,
        "status": "open",
        "revision": 0,
        "created_by": actor.name,
        "created_at": time.time(),
    }
    ticket = connection.execute(tickets.insert().returning(tickets), row).one()
    _record(connection, services, actor, ticket, None)
    if new.assignee:
        keyless = replace(actor, key=None)
        ticket = _change(connection, services, keyless, ticket, status="assigned", assignee=new.assignee)
    return ticket_view(ticket)


def assign_ticket(connection: Connection, services: Services, actor: Actor, ticket_id: str, assignee: str) -> Ticket:
    if earlier := _already_changed(connection, actor):
        return earlier
    ticket = find_ticket(connection, actor.workspace, ticket_id)
    _require_open(ticket)
    if ticket.assignee != assignee:
        ticket = _change(connection, services, actor, ticket, status="assigned", assignee=assignee)
    return ticket_view(ticket)


def end_ticket(
    connection: Connection,
    services: Services,
    actor: Actor,
    ticket_id: str,
    status: TicketEnding,
    result: Json = None,
    reason: str | None = None,
) -> Ticket:
    """An ending is final. The very same one again changes nothing, and any other is refused."""
    if earlier := _already_changed(connection, actor):
        return earlier
    if len(encode(result)) > RESULT_BYTES:
        raise TooLarge(f"A ticket's result may be {RESULT_BYTES // MB} MB, and this one is larger.")
    ticket, reason = find_ticket(connection, actor.workspace, ticket_id), reason and shorten(reason)
    if (ticket.status, encode(ticket.result), ticket.reason) != (status, encode(result), reason):
        _require_open(ticket)
        ending = {"status": status, "result": result, "reason": reason, "finished_at": time.time()}
        ticket = _change(connection, services, actor, ticket, **ending)
        resume_waiters(connection, services, actor.workspace, ticket.id)
    return ticket_view(ticket)


def _already_changed(connection: Connection, actor: Actor) -> Ticket | None:
    """Takes the lock. Gives the ticket, as it is now, that an earlier change with the actor's key was made to."""
    lock_tickets(connection, actor.workspace)
    if actor.key is None:
        return None
    earlier = select(ticket_changes.c.ticket_id).filter_by(workspace_id=actor.workspace, key=actor.key)
    ticket_id = connection.scalar(earlier)
    return ticket_view(find_ticket(connection, actor.workspace, ticket_id)) if ticket_id else None


def _require_open(ticket: TicketRow) -> None:
    if ticket.finished_at is not None:
        raise Conflict(f"The ticket {ticket.id} has already ended: it is {ticket.status}.")


def _change(connection: Connection, services: Services, actor: Actor, before: TicketRow, **values: Json) -> TicketRow:
    change = update(tickets).filter_by(id=before.id).values(revision=before.revision + 1, **values)
    ticket = connection.execute(change.returning(tickets)).one()
    _record(connection, services, actor, ticket, before.status)
    return ticket


def _record(
    connection: Connection, services: Services, actor: Actor, ticket: TicketRow, previous_status: str | None
) -> None:
    row = {"ticket_id": ticket.id, "revision": ticket.revision, "workspace_id": actor.workspace, "key": actor.key}
    row |= {"status": ticket.status, "assignee": ticket.assignee, "made_by": actor.name, "made_at": time.time()}
    connection.execute(ticket_changes.insert(), row)

    def announce(event: str, **fields: Json) -> None:
        payload = {"workspace_id": actor.workspace, "ticket_id": ticket.id, "ticket_title": ticket.title} | fields
        # What is unset is left out, so that a pipeline's input takes its default.
        given = {name: value for name, value in payload.items() if value is not None}
        emit(connection, services, actor.workspace, event, given, f"{ticket.id}:{ticket.revision}", actor.event_depth)

    about = {"assignee": ticket.assignee, "repo_full_name": ticket.repo_full_name}
    if ticket.finished_at is None:
        about |= {"ticket_body": ticket.body, "ticket_url": ticket.url}
    elif ticket.status == "failed":
        about["error_message"] = ticket.reason or ""
    announce(_EVENT_OF[ticket.status], **about)
    if previous_status not in (None, ticket.status):
        announce("TicketStatusChanged", previous_status=previous_status, status=ticket.status)
