"""A workspace's agents and teams."""

from sqlalchemy import Connection, Table

from ...activities.step_services import StepService, failing_if_refused
from ...engine.errors import Conflict, NotFound, suggestion
from ...engine.jsondata import Json
from ...store.database import advisory_lock
from . import tables
from .models import AgentSpec, TeamSpec
from .tables import Record, agents, teams


def put_agent(
    connection: Connection, workspace: str, agent_id: str, spec: AgentSpec, *, replace: bool = True
) -> Record:
    """Without `replace`, an agent that exists stays as it is."""
    tables.save_record(connection, agents, workspace, agent_id, spec, replace=replace)
    return find(connection, agents, workspace, agent_id)


def put_team(connection: Connection, workspace: str, team_id: str, spec: TeamSpec) -> Record:
    advisory_lock(connection, "teams", workspace)
    for agent_id in filter(None, (*spec.members, spec.leader)):
        find(connection, agents, workspace, agent_id)
    tables.save_record(connection, teams, workspace, team_id, spec, replace=True)
    return find(connection, teams, workspace, team_id)


def find(connection: Connection, table: Table, workspace: str, record_id: str) -> Record:
    if record := tables.record_by_id(connection, table, workspace, record_id):
        return record
    near = suggestion(record_id, tables.record_ids(connection, table, workspace))
    remedy = near or f"Add it with `stepwell {table.name} set {record_id}`."
    raise NotFound(f"There is no {table.name.removesuffix('s')} '{record_id}'. {remedy}")


def delete_agent(connection: Connection, workspace: str, agent_id: str) -> None:
    advisory_lock(connection, "teams", workspace)
    find(connection, agents, workspace, agent_id)
    for team in tables.records(connection, teams, workspace):
        if agent_id in (*team.spec["members"], team.spec.get("leader")):
            raise Conflict(f"The agent '{agent_id}' is in the team '{team.id}'. Take it out of that first.")
    tables.delete_records(connection, agents, workspace, [agent_id])


def delete_team(connection: Connection, workspace: str, team_id: str) -> None:
    find(connection, teams, workspace, team_id)
    tables.delete_records(connection, teams, workspace, [team_id])


class AgentRecords(StepService):
    async def agent(self, agent_id: str) -> AgentSpec:
        return AgentSpec.model_validate(await self._spec(agents, agent_id))

    async def team(self, team_id: str) -> TeamSpec:
        return TeamSpec.model_validate(await self._spec(teams, team_id))

    async def _spec(self, table: Table, record_id: str) -> Json:
        with failing_if_refused():
            return (await self.services.database.read(find, table, self.context.workspace_id, record_id)).spec
