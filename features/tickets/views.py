"""Finding tickets, and showing them."""

from collections.abc import Sequence
from typing import Any, TypeAlias

from sqlalchemy import Connection, Row, select
from typing_extensions import TypedDict

from ...control.times import iso
from ...engine.errors import NotFound
from .models import Ticket, TicketStatus, TicketSummary
from .tables import ticket_changes, tickets

TicketRow: TypeAlias = Row[Any]

_SUMMARY = select(*(column for column in tickets.c if column.name not in ("body", "result")))


class TicketChange(TypedDict):
    status: TicketStatus
    assignee: str | None
    by: str
    at: str


class TicketWithHistory(Ticket):
    history: list[TicketChange]


def no_such_ticket(ticket_id: str) -> NotFound:
    return NotFound(f"There is no ticket '{ticket_id}'.")


def find_ticket(connection: Connection, workspace: str, ticket_id: str) -> TicketRow:
    query = select(tickets).filter_by(workspace_id=workspace, id=ticket_id.lower())
    if ticket := connection.execute(query).first():
        return ticket
    raise no_such_ticket(ticket_id)


def ticket_page(
    connection: Connection, workspace: str, filters: dict[str, str], before: int | None, limit: int
) -> Sequence[TicketRow]:
    """Newest first, without bodies and results."""
    query = _SUMMARY.filter_by(workspace_id=workspace, **filters).order_by(tickets.c.number.desc()).limit(limit)
    return connection.execute(query if before is None else query.where(tickets.c.number < before)).all()


def ticket_summary(ticket: TicketRow) -> TicketSummary:
    return {
        "id": ticket.id,
        "title": ticket.title,
        "status": ticket.status,
        "assignee": ticket.assignee,
        "repoFullName": ticket.repo_full_name,
        "url": ticket.url,
        "reason": ticket.reason,
        "createdBy": ticket.created_by,
        "createdAt": iso(ticket.created_at),
        "finishedAt": iso(ticket.finished_at),
    }


def ticket_view(ticket: TicketRow) -> Ticket:
    return {**ticket_summary(ticket), "body": ticket.body, "result": ticket.result}


def ticket_with_history(connection: Connection, workspace: str, ticket_id: str) -> TicketWithHistory:
    ticket = find_ticket(connection, workspace, ticket_id)
    changes = select(ticket_changes).filter_by(ticket_id=ticket.id).order_by(ticket_changes.c.revision)
    history: list[TicketChange] = [
        {"status": change.status, "assignee": change.assignee, "by": change.made_by, "at": iso(change.made_at)}
        for change in connection.execute(changes)
    ]
    return {**ticket_view(ticket), "history": history}
