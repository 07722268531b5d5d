"""Bodies that open, change and wait for tickets. Each but `ticket.wait` gives the ticket."""

from typing import Annotated

from pydantic import Field

from ...engine.bodies import body
from ...engine.context import StepContext, StepResult
from ...engine.jsondata import Json
from .models import (
    COMPLETED,
    FAILED,
    TICKETS,
    TICKETS_A_WAIT,
    Link,
    Name,
    NewTicket,
    Repository,
    Text,
    Ticket,
    Tickets,
    Title,
)


@body("ticket.create")
async def create(
    context: StepContext,
    title: Title,
    body: Text | None = None,
    url: Link | None = None,
    repo_full_name: Repository | None = None,
    assignee: Name | None = None,
) -> Ticket:
    """Opens a ticket, and assigns it if `assignee` is given."""
    fields = {"title": title, "body": body, "url": url, "repoFullName": repo_full_name, "assignee": assignee}
    return await context.service(Tickets).create(NewTicket.model_validate(fields))


@body("ticket.get")
async def get(context: StepContext, ticket_id: Name) -> Ticket:
    """Reads a ticket."""
    return await context.service(Tickets).get(ticket_id)


@body("ticket.assign")
async def assign(context: StepContext, ticket_id: Name, assignee: Name) -> Ticket:
    """Gives a ticket to a person or an agent."""
    return await context.service(Tickets).assign(ticket_id, assignee)


@body("ticket.complete")
async def complete(context: StepContext, ticket_id: Name, result: Json = None) -> Ticket:
    """Ends a ticket as done, with its result."""
    return await context.service(Tickets).end(ticket_id, "completed", result, None)


@body("ticket.fail")
async def fail(context: StepContext, ticket_id: Name, reason: str) -> Ticket:
    """Ends a ticket as failed. The step itself completes."""
    return await context.service(Tickets).end(ticket_id, "failed", None, reason)


@body("ticket.cancel")
async def cancel(context: StepContext, ticket_id: Name, reason: str | None = None) -> Ticket:
    """Ends a ticket as no longer wanted."""
    return await context.service(Tickets).end(ticket_id, "cancelled", None, reason)


@body("ticket.wait", routes=(COMPLETED, FAILED), default_route=COMPLETED, waits_for=TICKETS)
async def wait(
    context: StepContext, ticket_ids: Annotated[list[Name], Field(max_length=TICKETS_A_WAIT)] | Name
) -> StepResult:
    """Waits until all the tickets have ended, and gives them. Routes `failed` unless every one completed."""
    return await context.service(Tickets).wait([ticket_ids] if isinstance(ticket_ids, str) else ticket_ids)
