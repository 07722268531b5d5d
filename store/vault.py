"""Encryption at rest, and the workspace's secrets."""

import os
import tempfile
import time
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from cryptography.fernet import Fernet, InvalidToken, MultiFernet
from sqlalchemy import Connection, select

from ..engine.errors import Refused, StepError
from .database import insert
from .tables.access import secrets


def create_private_file(path: Path, content: bytes) -> bytes:
    """Creates a file that only its owner can read, unless it exists. Gives what it holds, whoever was first."""
    if not path.exists():
        with tempfile.NamedTemporaryFile(dir=path.parent) as draft, suppress(FileExistsError):
            draft.write(content)
            draft.flush()
            os.fsync(draft.fileno())
            os.link(draft.name, path)
    return path.read_bytes().strip()


class Vault:
    """Keys come from STEPWELL_SECRET_KEY (several, newest first, while one is being replaced) or a file in the home."""

    def __init__(self, key_file: Path) -> None:
        self._key_file = key_file

    @cached_property
    def _keys(self) -> MultiFernet:
        keys = os.environ.get("STEPWELL_SECRET_KEY", "").encode()
        keys = keys or create_private_file(self._key_file, Fernet.generate_key())
        try:
            return MultiFernet([Fernet(key.strip()) for key in keys.split(b",")])
        except ValueError:
            raise Refused("STEPWELL_SECRET_KEY must be 32 random bytes in URL-safe base64.") from None

    def seal(self, data: bytes) -> bytes:
        return self._keys.encrypt(data)

    def open(self, sealed: bytes) -> bytes:
        try:
            return self._keys.decrypt(sealed)
        except InvalidToken:
            message = f"a secret was encrypted with another key: restore {self._key_file.name} or STEPWELL_SECRET_KEY"
            raise StepError(message, retry=False) from None

    def put_secret(self, connection: Connection, workspace: str, name: str, value: str) -> None:
        changed = {"sealed": self.seal(value.encode()), "updated_at": time.time()}
        statement = insert(connection, secrets).values(workspace_id=workspace, name=name, **changed)
        connection.execute(statement.on_conflict_do_update(index_elements=secrets.primary_key, set_=changed))

    def get_secrets(self, connection: Connection, workspace: str, names: Iterable[str]) -> dict[str, str]:
        """Those of them that are set."""
        query = select(secrets).where(secrets.c.workspace_id == workspace, secrets.c.name.in_(names))
        return {row.name: self.open(row.sealed).decode() for row in connection.execute(query)}
