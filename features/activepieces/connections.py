"""The secrets behind pieces' connections."""

from collections.abc import Iterable
from contextlib import AbstractAsyncContextManager

from sqlalchemy import Connection

from ...activities.context import WorkerContext
from ...control.services import Services
from ...engine.masking.masker import Masker
from ...store.leases import leased
from .tables import locked_secret


class StoredConnections:
    def __init__(self, services: Services, workspace: str, masker: Masker) -> None:
        self._services, self._workspace, self._masker = services, workspace, masker

    async def read(self, name: str) -> str | None:
        """The secret as it is stored now, masked from here on."""
        found = await self._services.database.read(self._services.vault.get_secrets, self._workspace, [name])
        self.mask(found.values())
        return found.get(name)

    def mask(self, texts: Iterable[str]) -> None:
        self._masker.add(texts)

    def exclusively(self, name: str) -> AbstractAsyncContextManager[None]:
        """Held by one at a time, across all workers."""
        return leased(self._services.database, self._workspace, f"connection {name}")

    async def replace(self, name: str, old: str, new: str) -> None:
        """Does nothing if someone has set or deleted the secret since it was `old`."""
        vault = self._services.vault

        def replace(connection: Connection) -> None:
            if (sealed := locked_secret(connection, self._workspace, name)) and vault.open(sealed).decode() == old:
                vault.put_secret(connection, self._workspace, name, new)

        await self._services.database.write(replace)


class StepConnections(StoredConnections):
    def __init__(self, services: Services, context: WorkerContext) -> None:
        super().__init__(services, context.workspace_id, context.scope.values.masker)
