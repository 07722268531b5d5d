"""Setting and deleting a workspace's variables."""

from sqlalchemy import Connection

from ..engine.errors import NotFound
from ..engine.jsondata import Json
from ..store import variables
from .access import audit
from .callers import Caller
from .services import Services


def set_variable(connection: Connection, services: Services, caller: Caller, name: str, value: Json) -> None:
    variables.put(connection, caller.workspace, name, value, caller.name)
    audit.record(connection, caller, "set_variable", f"vars/{name}")


def delete_variable(connection: Connection, caller: Caller, name: str) -> None:
    if not variables.remove(connection, caller.workspace, name):
        raise NotFound(f"There is no variable '{name}'.")
    audit.record(connection, caller, "delete_variable", f"vars/{name}")
