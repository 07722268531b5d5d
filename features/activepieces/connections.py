"""The secrets behind pieces' connections."""

from collections.abc import Iterable
from contextlib import AbstractAsyncContextManager

from sqlalchemy import Connection, select

from ...control.services import Services
from ...store.leases import leased
from ...store.masking import Masker
from ...store.tables.access import secrets


class StoredConnections:
    """The port `ConnectionSecrets`."""

    def __init__(self, services: Services, workspace: str, masker: Masker) -> None:
        self._services, self._workspace, self._masker = services, workspace, masker

    async def read(self, name: str) -> str | None:
        found = await self._services.database.read(self._services.vault.get_secrets, self._workspace, [name])
        self.mask(found.values())
        return found.get(name)

    def mask(self, texts: Iterable[str]) -> None:
        self._masker.add(texts)

    def exclusively(self, name: str) -> AbstractAsyncContextManager[None]:
        return leased(self._services.database, self._workspace, f"connection {name}")

    async def replace(self, name: str, old: str, new: str) -> None:
        vault = self._services.vault

        def replace(connection: Connection) -> None:
            row = select(secrets.c.sealed).filter_by(workspace_id=self._workspace, name=name).with_for_update()
            if (sealed := connection.scalar(row)) and vault.open(sealed).decode() == old:
                vault.put_secret(connection, self._workspace, name, new)

        await self._services.database.write(replace)
