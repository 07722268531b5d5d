"""What a folder may hold besides pipelines. Variables are the core's, and features add the rest."""

from sqlalchemy import Connection

from ...engine.jsondata import Json
from ...formats.folders import VARIABLE
from ...store import variables
from ..callers import Caller
from ..hooks import RecordKind, StoredRecord
from ..services import Services
from ..variables import delete_variable, set_variable


class Variables(RecordKind):
    def __init__(self, services: Services) -> None:
        self._services = services

    def find(self, connection: Connection, workspace: str, name: str) -> StoredRecord | None:
        found = variables.of_workspace(connection, workspace, [name]) if name.isprintable() else []
        return StoredRecord(found[0].value, found[0].updated_at, found[0].authors) if found else None

    def put(self, connection: Connection, caller: Caller, name: str, content: Json) -> None:
        set_variable(connection, self._services, caller, name, content)

    def delete(self, connection: Connection, caller: Caller, name: str) -> None:
        delete_variable(connection, self._services, caller, name)


def record_kinds(services: Services) -> dict[str, RecordKind]:
    """Each may name those before it."""
    return {VARIABLE: Variables(services), **services.hooks.record_kinds}
