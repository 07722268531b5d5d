"""Who carries out a plan, and with what rights.

A plan says only what a hired agent is told. Its model and tools come from the terms, are fixed when the plan is
proposed, and are what the approver is shown. It never has a command or an MCP server.
"""

import re
from typing import Any

from sqlalchemy import Connection, Row, delete, select
from typing_extensions import TypedDict

from ...control.services import Services
from ...engine.errors import NotFound, Refused
from ...engine.jsondata import Json
from ..agents import service as records
from ..agents.spec import AgentSpec
from ..agents.tables import agents
from ..spaces.tables import spaces
from .models import Proposal, Terms

_HIRED = re.compile(r"p-[0-9a-f]{12}-\w+")
_LENT_TO_HIRES = (
    *("model", "baseUrl", "apiKeySecret", "price"),
    *("maxTurns", "maxOutputTokens", "temperature", "stream", "nativeOutput"),
)


class RoleView(TypedDict):
    roleKey: str
    agentId: str
    hired: bool
    model: str | None
    command: list[str] | None
    tools: list[str]
    """Those for files and commands work only in a space, and within its mode."""
    mcpServers: list[str]


class SpaceView(TypedDict):
    id: str
    mode: str


def roster(connection: Connection, workspace: str, agent_ids: list[str] | None) -> dict[str, str]:
    if agent_ids is None:
        everyone = connection.execute(select(agents).filter_by(workspace_id=workspace).order_by(agents.c.id))
        found = [agent for agent in everyone if not _HIRED.fullmatch(agent.id)]
    else:
        found = [records.find(connection, agents, workspace, agent_id) for agent_id in agent_ids]
    return {agent.id: agent.spec.get("description") or agent.spec.get("name") or "" for agent in found}


def settle_terms(connection: Connection, workspace: str, terms: Terms) -> dict[str, Json]:
    """What is stored with the plan."""
    if terms.hire_like and terms.hire_model:
        raise Refused("Give hireLike or hireModel, not both.")
    like = records.find(connection, agents, workspace, terms.hire_like).spec if terms.hire_like else {}
    hire = {name: like[name] for name in _LENT_TO_HIRES if name in like}
    hire |= {"model": terms.hire_model} if terms.hire_model else {}
    hire["tools"] = list(dict.fromkeys(terms.hire_tools)) if terms.space_id else []
    space = {"id": terms.space_id, "mode": _mode_of(connection, workspace, terms.space_id)} if terms.space_id else None
    return {"hire": hire, "space": space}


def check_cast(connection: Connection, workspace: str, proposal: Proposal) -> None:
    for role in proposal.roles:
        if role.existing_agent_id:
            records.find(connection, agents, workspace, role.existing_agent_id)


def hire_cast(connection: Connection, services: Services, plan: Row[Any], proposal: Proposal) -> dict[str, Json]:
    """Adds the hired agents. Gives, for each role, the settings of a step that prompts it."""
    check_cast(connection, plan.workspace_id, proposal)
    place = {}
    if space := plan.terms["space"]:
        _mode_of(connection, plan.workspace_id, space["id"])
        # A step's mode can only narrow the space's, so it caps the plan at what its approver saw.
        place = {"spaceId": space["id"], "mode": space["mode"]}
    cast = {}
    for role in proposal.roles:
        agent_id = role.existing_agent_id or _hired_id(plan, role.role_key)
        if hire := role.hire_spec:
            spec = {"name": hire.title, "description": f"Hired for the plan {plan.id}."}
            spec |= {"instructions": hire.instructions, **plan.terms["hire"]}
            records.put_agent(connection, services, plan.workspace_id, agent_id, AgentSpec.model_validate(spec))
        cast[role.role_key] = {"agentId": agent_id, **place}
    return cast


def delete_plan_agents(connection: Connection, plan: Row[Any]) -> None:
    hired = [_hired_id(plan, role["roleKey"]) for role in plan.proposal["roles"] if "hireSpec" in role]
    connection.execute(delete(agents).filter_by(workspace_id=plan.workspace_id).where(agents.c.id.in_(hired)))


def roles_of(connection: Connection, plan: Row[Any]) -> list[RoleView]:
    def view(role: Json) -> RoleView:
        hired = "hireSpec" in role
        agent_id = _hired_id(plan, role["roleKey"]) if hired else role["existingAgentId"]
        record = select(agents.c.spec).filter_by(workspace_id=plan.workspace_id, id=agent_id)
        stored = plan.terms["hire"] if hired else connection.scalar(record)
        spec = AgentSpec.model_validate({"tools": []} if stored is None else stored)
        return {
            "roleKey": role["roleKey"],
            "agentId": agent_id,
            "hired": hired,
            "model": spec.model,
            "command": spec.command,
            "tools": list(spec.tools),
            "mcpServers": list(spec.mcp_servers),
        }

    return [view(role) for role in plan.proposal["roles"]]


def _hired_id(plan: Row[Any], role_key: str) -> str:
    return f"{plan.id}-{role_key}"


def _mode_of(connection: Connection, workspace: str, space_id: str) -> str:
    mode: str | None = connection.scalar(select(spaces.c.mode).filter_by(workspace_id=workspace, id=space_id))
    if mode is None:
        raise NotFound(f"There is no space '{space_id}'.")
    return mode
