"""What pieces need of the store. `control` implements it."""

from collections.abc import Callable, Iterable
from contextlib import AbstractAsyncContextManager
from typing import Literal, Protocol, TypeAlias

from ....engine.context import Suspend
from ....engine.jsondata import Json

Scope: TypeAlias = Literal["COLLECTION", "FLOW", "RUN"]
"""Who shares a key: the workspace, the runs of one pipeline, or one run and its retries."""

KEY_CHARS = 128
STORED_BYTES = 512 * 1024


class KeyValues(Protocol):
    """A key that is not set holds None. Past a limit, each method raises StepError and changes nothing."""

    @property
    def flow_id(self) -> str:
        """Whose keys the scope FLOW means."""

    async def get(self, key: str, scope: Scope = "FLOW") -> Json: ...

    async def put(self, key: str, value: Json, scope: Scope = "FLOW") -> None: ...

    async def delete(self, key: str, scope: Scope = "FLOW") -> None: ...

    async def update(self, key: str, change: Callable[[Json], Json], scope: Scope = "FLOW") -> Json:
        """Stores and gives `change(value)`, with no other write in between. `change` must be quick, and may raise."""


class ConnectionSecrets(Protocol):
    async def read(self, name: str) -> str | None:
        """The secret as it is stored now, masked from here on."""

    def mask(self, texts: Iterable[str]) -> None: ...

    def exclusively(self, name: str) -> AbstractAsyncContextManager[None]:
        """Held by one at a time, across all workers."""

    async def replace(self, name: str, old: str, new: str) -> None:
        """Does nothing if someone has set or deleted the secret since it was `old`."""


class Pauses(Protocol):
    def callback_url(self) -> str:
        """Where this attempt is called back, once it has paused."""

    async def pause(self, call: Json, until: float | None) -> Suspend:
        """Keeps the call, to be made again at that time or, with none, on a request to `callback_url`."""
