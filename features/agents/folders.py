"""Agents and teams as a published folder holds them."""

from collections.abc import Iterator, Mapping

from sqlalchemy import Connection

from ...control.access import audit
from ...control.callers import Caller
from ...control.hooks import RecordKind, StoredRecord
from ...control.pipelines.uses import SECRET
from ...control.rights import rights_of
from ...engine.jsondata import Json, encode
from ...formats.folders import AGENT, TEAM
from . import service, tables
from .models import AgentSpec, TeamSpec


class Agents(RecordKind):
    def find(self, connection: Connection, workspace: str, name: str) -> StoredRecord | None:
        if not (row := tables.record_by_id(connection, tables.agents, workspace, name)):
            return None
        secrets = frozenset((SECRET, one) for one in AgentSpec.model_validate(row.spec).secret_names())
        return StoredRecord(row.spec, row.updated_at, row.authors, secrets)

    def put(self, connection: Connection, caller: Caller, name: str, content: Json) -> None:
        if _is_current(connection, caller, self.find(connection, caller.workspace, name), content):
            return
        service.put_agent(connection, caller.workspace, name, AgentSpec.model_validate(content), caller.authors)
        audit.record(connection, caller, "put_agent", f"agents/{name}")

    def delete(self, connection: Connection, caller: Caller, name: str) -> None:
        service.delete_agent(connection, caller.workspace, name, caller.authors)
        audit.record(connection, caller, "delete_agent", f"agents/{name}")


class Teams(RecordKind):
    def find(self, connection: Connection, workspace: str, name: str) -> StoredRecord | None:
        if not (row := tables.record_by_id(connection, tables.teams, workspace, name)):
            return None
        members = frozenset((AGENT, one) for one in (*row.spec["members"], row.spec.get("leader")) if one)
        return StoredRecord(row.spec, row.updated_at, row.authors, members)

    def put(self, connection: Connection, caller: Caller, name: str, content: Json) -> None:
        if _is_current(connection, caller, self.find(connection, caller.workspace, name), content):
            return
        service.put_team(connection, caller.workspace, name, TeamSpec.model_validate(content), caller.authors)
        audit.record(connection, caller, "put_team", f"teams/{name}")

    def delete(self, connection: Connection, caller: Caller, name: str) -> None:
        service.delete_team(connection, caller.workspace, name)
        audit.record(connection, caller, "delete_team", f"teams/{name}")


def _is_current(connection: Connection, caller: Caller, old: StoredRecord | None, content: Json) -> bool:
    if old is None or encode(old.content) != encode(content):
        return False
    theirs, ours = (rights_of(connection, caller.workspace, by) for by in (old.authors, caller.authors))
    return theirs.unconfined or not ours.unconfined


def team_of_step(body_key: str | None, settings: Mapping[str, Json]) -> Iterator[tuple[str, Json]]:
    if body_key == "team.dispatch":
        yield TEAM, settings.get("teamId")
