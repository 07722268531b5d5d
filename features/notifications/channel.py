"""`Channel`: one way of reaching people. When to send, and what follows a failure, is the same for all."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

from sqlalchemy import Connection

from ...control.services import Services
from .summary import Summary
from .tables import Notification

WINDOW_SECONDS = 600

Keep = Callable[[Connection], None]
"""Stores what a channel has to remember of a message."""


class Channel(ABC):
    burst: int | None = None
    """The messages that one pipeline sends one target in WINDOW_SECONDS. More gates than that are sent as a list."""

    def __init__(self, services: Services, workspace: str) -> None:
        self.services, self.workspace = services, workspace

    @abstractmethod
    def label(self, row: Notification) -> str:
        """Begins a sentence in the gate's log."""

    @abstractmethod
    def missing(self, connection: Connection) -> str | None:
        """What must be set up before anything can be sent."""

    def unwanted(self, connection: Connection, rows: Sequence[Notification]) -> tuple[list[Notification], str]:
        """Those of one target's rows that must no longer be sent, and why."""
        return [], ""

    @abstractmethod
    async def send(self, row: Notification, summary: Summary) -> Keep | None:
        """Raises StepError, and OutcomeUnknown for what must not be tried again since it may have arrived."""

    async def send_list(self, target: str, first: Sequence[Summary], count: int) -> None:
        """Only for a channel with a `burst`."""
        raise NotImplementedError

    def secret(self, connection: Connection, name: str) -> str:
        return self.services.vault.get_secrets(connection, self.workspace, [name]).get(name, "").strip()
