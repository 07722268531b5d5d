"""Who carries out a plan, and with what rights.

A `hireSpec` says only what a new agent is told. Its model and tools come from the terms, are fixed when the plan
is proposed, and are what the approver is shown. It never has a command or an MCP server.
"""

import re

from sqlalchemy import Connection

from ...control.services import Services
from ...engine.errors import NotFound, Refused
from ...engine.jsondata import Json
from ..agents import service as records
from ..agents.spec import AgentSpec
from ..agents.tables import agents
from . import tables
from .models import Proposal, RoleView, Terms
from .tables import PlanRow

_PLAN_AGENT_ID = re.compile(r"p-[0-9a-f]{12}-\w+")
_COPIED_SETTINGS = (
    *("model", "baseUrl", "apiKeySecret", "price"),
    *("maxTurns", "maxOutputTokens", "temperature", "stream", "nativeOutput"),
)


def available(connection: Connection, workspace: str, agent_ids: list[str] | None) -> dict[str, str]:
    """These agents, or all but those made for a plan, each with what it is for."""
    if agent_ids is None:
        every = tables.agent_specs(connection, workspace)
        specs = {agent_id: spec for agent_id, spec in every.items() if not _PLAN_AGENT_ID.fullmatch(agent_id)}
    else:
        specs = {agent_id: records.find(connection, agents, workspace, agent_id).spec for agent_id in agent_ids}
    return {agent_id: spec.get("description") or spec.get("name") or "" for agent_id, spec in specs.items()}


def resolve_terms(connection: Connection, workspace: str, terms: Terms) -> dict[str, Json]:
    """What is stored with the plan."""
    if terms.hire_like and terms.hire_model:
        raise Refused("Give hireLike or hireModel, not both.")
    like = records.find(connection, agents, workspace, terms.hire_like).spec if terms.hire_like else {}
    hire = {name: like[name] for name in _COPIED_SETTINGS if name in like}
    hire |= {"model": terms.hire_model} if terms.hire_model else {}
    hire["tools"] = list(dict.fromkeys(terms.hire_tools)) if terms.space_id else []
    space = (
        {"id": terms.space_id, "mode": _space_mode(connection, workspace, terms.space_id)} if terms.space_id else None
    )
    return {"hire": hire, "space": space}


def require_existing_agents(connection: Connection, workspace: str, proposal: Proposal) -> None:
    for role in proposal.roles:
        if role.existing_agent_id:
            records.find(connection, agents, workspace, role.existing_agent_id)


def create(connection: Connection, services: Services, plan: PlanRow, proposal: Proposal) -> dict[str, Json]:
    """Adds an agent for each `hireSpec`. Gives, for each role, the settings of a step that prompts it."""
    require_existing_agents(connection, plan.workspace_id, proposal)
    place = {}
    if space := plan.terms["space"]:
        _space_mode(connection, plan.workspace_id, space["id"])
        # A step's mode can only narrow the space's, so it caps the plan at what its approver saw.
        place = {"spaceId": space["id"], "mode": space["mode"]}
    role_settings = {}
    for role in proposal.roles:
        agent_id = role.existing_agent_id or _plan_agent_id(plan, role.role_key)
        if hire := role.hire_spec:
            spec = {"name": hire.title, "description": f"Hired for the plan {plan.id}."}
            spec |= {"instructions": hire.instructions, **plan.terms["hire"]}
            records.put_agent(connection, services, plan.workspace_id, agent_id, AgentSpec.model_validate(spec))
        role_settings[role.role_key] = {"agentId": agent_id, **place}
    return role_settings


def delete(connection: Connection, plan: PlanRow) -> None:
    agent_ids = [_plan_agent_id(plan, role["roleKey"]) for role in plan.proposal["roles"] if "hireSpec" in role]
    tables.delete_agents(connection, plan.workspace_id, agent_ids)


def role_views(connection: Connection, plan: PlanRow) -> list[RoleView]:
    existing = [role["existingAgentId"] for role in plan.proposal["roles"] if "hireSpec" not in role]
    specs = tables.agent_specs(connection, plan.workspace_id, existing)

    def view(role: Json) -> RoleView:
        hired = "hireSpec" in role
        agent_id = _plan_agent_id(plan, role["roleKey"]) if hired else role["existingAgentId"]
        stored = plan.terms["hire"] if hired else specs.get(agent_id)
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


def _plan_agent_id(plan: PlanRow, role_key: str) -> str:
    return f"{plan.id}-{role_key}"


def _space_mode(connection: Connection, workspace: str, space_id: str) -> str:
    if (mode := tables.space_mode(connection, workspace, space_id)) is None:
        raise NotFound(f"There is no space '{space_id}'.")
    return mode
