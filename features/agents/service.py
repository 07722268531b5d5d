"""A workspace's agents and teams, and the turns that agent steps keep."""

import time
from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection, Row, Table, delete, select

from ...activities.context import WorkerContext
from ...activities.refusals import failing_if_refused
from ...control.services import Services
from ...control.spending import Charge, add_charge
from ...engine.definition import Spec
from ...engine.errors import Conflict, NotFound, suggestion
from ...engine.jsondata import Json, decode, encode
from ...store.database import advisory_lock, insert
from .spec import AgentSpec, TeamSpec
from .tables import agent_turns, agents, teams


def put_agent(
    connection: Connection, services: Services, workspace: str, agent_id: str, spec: AgentSpec, *, replace: bool = True
) -> Row[Any]:
    """Without `replace`, an agent that exists stays as it is."""
    return _put(connection, agents, workspace, agent_id, spec, replace)


def put_team(connection: Connection, services: Services, workspace: str, team_id: str, spec: TeamSpec) -> Row[Any]:
    advisory_lock(connection, "teams", workspace)
    for agent_id in filter(None, (*spec.members, spec.leader)):
        find(connection, agents, workspace, agent_id)
    return _put(connection, teams, workspace, team_id, spec, True)


def _put(connection: Connection, table: Table, workspace: str, record_id: str, spec: Spec, replace: bool) -> Row[Any]:
    changed = {"spec": spec.model_dump(mode="json", exclude_unset=True, exclude_none=True), "updated_at": time.time()}
    statement = insert(connection, table).values(workspace_id=workspace, id=record_id, **changed)
    if replace:
        connection.execute(statement.on_conflict_do_update(index_elements=table.primary_key, set_=changed))
    else:
        connection.execute(statement.on_conflict_do_nothing())
    return find(connection, table, workspace, record_id)


def find(connection: Connection, table: Table, workspace: str, record_id: str) -> Row[Any]:
    if row := connection.execute(select(table).filter_by(workspace_id=workspace, id=record_id)).first():
        return row
    near = suggestion(record_id, connection.scalars(select(table.c.id).filter_by(workspace_id=workspace)))
    remedy = near or f"Add it with `stepwell {table.name} set {record_id}`."
    raise NotFound(f"There is no {table.name.removesuffix('s')} '{record_id}'. {remedy}")


def page(connection: Connection, table: Table, workspace: str, after: str, limit: int) -> Sequence[Row[Any]]:
    query = select(table).where(table.c.workspace_id == workspace, table.c.id > after)
    return connection.execute(query.order_by(table.c.id).limit(limit)).all()


def delete_agent(connection: Connection, services: Services, workspace: str, agent_id: str) -> None:
    advisory_lock(connection, "teams", workspace)
    find(connection, agents, workspace, agent_id)
    for team in connection.execute(select(teams).filter_by(workspace_id=workspace)).all():
        if agent_id in (*team.spec["members"], team.spec.get("leader")):
            raise Conflict(f"The agent '{agent_id}' is in the team '{team.id}'. Take it out of that first.")
    connection.execute(delete(agents).filter_by(workspace_id=workspace, id=agent_id))


def delete_team(connection: Connection, services: Services, workspace: str, team_id: str) -> None:
    find(connection, teams, workspace, team_id)
    connection.execute(delete(teams).filter_by(workspace_id=workspace, id=team_id))


class AgentRecordsOf:
    def __init__(self, services: Services, context: WorkerContext) -> None:
        self._services, self._context = services, context

    async def agent(self, agent_id: str) -> AgentSpec:
        return AgentSpec.model_validate(await self._spec(agents, agent_id))

    async def team(self, team_id: str) -> TeamSpec:
        return TeamSpec.model_validate(await self._spec(teams, team_id))

    async def _spec(self, table: Table, record_id: str) -> Json:
        with failing_if_refused():
            return (await self._services.database.read(find, table, self._context.workspace_id, record_id)).spec

    async def turns(self, conversation: str) -> dict[str, Json]:
        def read(connection: Connection, services: Services) -> dict[str, Json]:
            rows = connection.execute(select(agent_turns).filter_by(conversation=conversation))
            return {row.name: decode(services.vault.open(row.sealed)) for row in rows}

        return await self._services.database.read(read, self._services)

    async def keep_turn(self, conversation: str, name: str, data: Json, charge: Charge | None) -> tuple[Json, bool]:
        context, place = self._context, {"conversation": conversation, "name": name}
        sealed = self._services.vault.seal(encode(data))

        def keep(connection: Connection, services: Services) -> tuple[Json, bool]:
            if charge:
                add_charge(connection, services, context, charge)
            row = {**place, "workspace_id": context.workspace_id, "run_id": context.run_id, "sealed": sealed}
            statement = insert(connection, agent_turns).values(row).on_conflict_do_nothing()
            if connection.execute(statement.returning(agent_turns.c.name)).first():
                return data, True
            first = connection.execute(select(agent_turns.c.sealed).filter_by(**place)).scalar_one()
            return decode(services.vault.open(first)), False

        return await self._services.transact(keep, self._services)
