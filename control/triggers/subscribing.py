"""The base of a feature's trigger kind that keeps state of its own. Validation loads it, so it imports no store."""

from abc import abstractmethod
from typing import TYPE_CHECKING, Literal, NotRequired

from typing_extensions import TypedDict

from ...engine.triggers import MatchingTrigger

if TYPE_CHECKING:
    from sqlalchemy import Connection

    from ..services import Services


class SubscriptionView(TypedDict):
    status: Literal["starting", "polling", "listening", "off", "failing"]
    error: str | None
    nextPoll: str | None
    url: NotRequired[str]


class SubscribingTrigger(MatchingTrigger):
    """It subscribes to a service outside. Publishing and switching only change its row, which its feature follows."""

    @abstractmethod
    def rotate(self, connection: "Connection", services: "Services", trigger_id: str) -> None:
        """Gives the service a new address to call."""

    @abstractmethod
    def show(
        self, connection: "Connection", services: "Services", trigger_id: str, with_token: bool
    ) -> SubscriptionView:
        """How far the subscription has come."""
