"""What a ticket is, and the port through which bodies reach tickets."""

from typing import Annotated, Literal, Protocol

from pydantic import Field, StringConstraints
from typing_extensions import TypedDict

from ...engine.context import StepResult
from ...engine.definition import Spec
from ...engine.jsondata import Json

TICKETS = "tickets"
"""The kind of wait."""
COMPLETED, FAILED = "completed", "failed"
"""The routes of a wait."""
TICKETS_A_WAIT = 1_000

TicketEnding = Literal["completed", "failed", "cancelled"]
TicketStatus = Literal["open", "assigned", "completed", "failed", "cancelled"]

_ONE_LINE = r"^[^\x00-\x08\x0a-\x1f]+$"
Title = Annotated[str, StringConstraints(strip_whitespace=True, max_length=500, pattern=_ONE_LINE)]
Name = Annotated[str, StringConstraints(strip_whitespace=True, max_length=128, pattern=_ONE_LINE)]
Text = Annotated[str, Field(max_length=100_000, pattern=r"^[^\x00]*$")]
Link = Annotated[str, Field(max_length=2_000, pattern=r"^(?i:https?)://[^\x00-\x20]+$")]
Repository = Annotated[str, Field(max_length=200, pattern=r"^[A-Za-z0-9_][A-Za-z0-9_.-]*/[A-Za-z0-9_.-]+$")]


class NewTicket(Spec):
    title: Title
    body: Text | None = None
    url: Link | None = None
    repo_full_name: Repository | None = None
    assignee: Name | None = None


class TicketSummary(TypedDict):
    id: str
    title: str
    status: TicketStatus
    assignee: str | None
    repoFullName: str | None
    url: str | None
    reason: str | None
    createdBy: str
    createdAt: str
    finishedAt: str | None


class Ticket(TicketSummary):
    body: str | None
    result: Json


class Tickets(Protocol):
    """A step makes its change once, however often it is repeated."""

    async def create(self, new: NewTicket) -> Ticket: ...

    async def get(self, ticket_id: str) -> Ticket: ...

    async def assign(self, ticket_id: str, assignee: str) -> Ticket: ...

    async def end(self, ticket_id: str, status: TicketEnding, result: Json, reason: str | None) -> Ticket: ...

    async def wait(self, ticket_ids: list[str]) -> StepResult:
        """A suspension that is answered once all have ended, which they may have already."""
