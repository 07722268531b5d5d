"""From a plan to an ordinary pipeline, and the agents that carry it out. The same approval gives the same pipeline.

Nothing that the plan's author wrote in prose is put in the pipeline, where it would be read as a template. It
travels in the run's input, which is data, and the pipeline only names it.

A `hireSpec` says only what a new agent is told. Its model and tools come from the terms, are fixed when the plan
is proposed, and are what the approver is shown. It never has a command or an MCP server.
"""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from sqlalchemy import Connection

from ...engine.errors import NotFound, Refused
from ...engine.jsondata import Json
from ...store.tables.access import Authors
from ..agents import service as agent_service
from ..agents.models import AgentSpec
from ..agents.tables import agents, delete_records, record_by_id, records
from ..spaces.tables import space_by_id
from .models import Proposal, RoleView, Terms
from .tables import PlanRow

PIPELINE_PREFIX = "orchestration_"

_BEGIN = "begin"
_PLAN_AGENT_ID = re.compile(r"p-[0-9a-f]{12}-\w+")
_COPIED_SETTINGS = (
    *("model", "baseUrl", "apiKeySecret", "price"),
    *("maxTurns", "maxOutputTokens", "temperature", "stream", "nativeOutput"),
)


@dataclass(frozen=True)
class Compiled:
    pipeline: dict[str, Json]
    input: dict[str, Json]


def part_step(key: str) -> str:
    return f"sub_{key}"


def compile_plan(plan_id: str, plan: Proposal, approved: Collection[str], roles: Mapping[str, Json]) -> Compiled:
    """`roles` has, for each role, the settings of `conversation.promptAgent` that say who answers and where."""
    steps: list[Json] = []
    briefs: dict[str, str] = {}

    def own(step_id: str, body: str, after: list[Json], settings: Mapping[str, Json], **fields: Json) -> None:
        step = {"id": step_id, "after": after, "bodyKey": f"orchestration.{body}"}
        steps.append(step | {"with": {"planId": plan_id, **settings}} | fields)

    def ask(step_id: str, role: str, task: str, after: list[Json], given: Mapping[str, str], **fields: Json) -> None:
        briefs[step_id] = task
        sections = {"The goal": "input.goal", **given, "Your task": f"input.briefs.{step_id}"}
        prompt = "\n\n".join(f"## {heading}\n\n{{{{ {source} }}}}" for heading, source in sections.items())
        step = {"id": step_id, "after": after, "bodyKey": "conversation.promptAgent"}
        chosen = {name: value for name, value in fields.items() if value is not None}
        steps.append(step | {"with": {**roles[role], "prompt": prompt}} | chosen)

    own(_BEGIN, "markPhase", [], {"phase": "executing"})
    groundwork: list[Json] = [_BEGIN]
    known: dict[str, str] = {}
    if research := plan.research:
        ask("research", research.role_key, research.prompt, groundwork, known, outputKey="research")
        groundwork, known = ["research"], {"Research": "research"}
    if discussion := plan.discussion:
        opinions = {role.role_key: f"discuss_{role.role_key}" for role in plan.roles}
        for role, step_id in opinions.items():
            ask(step_id, role, discussion.prompt, groundwork, known, outputKey=step_id, continueOnFail=True)
        groundwork = list(opinions.values())
        known = known | {f"The view of {role}": f"{key} | default('None given.')" for role, key in opinions.items()}

    for part in plan.sub_tickets:
        needs = list(dict.fromkeys(part.depends_on))
        # Work that builds on a failed part is skipped, and so is the wait for its approval.
        after = [{"step": part_step(key), "outcome": "succeeded"} for key in needs] or groundwork
        if part.key not in approved:
            own(f"gate_{part.key}", "awaitApproval", after, {"nodeKey": part.key}, awaitApproval=True)
            after = [f"gate_{part.key}"]
        fields = {"outputKey": f"out_{part.key}", "outputSchema": part.expected_output_schema, "continueOnFail": True}
        task = f"{part.title}\n\n{part.description}"
        ask(part_step(part.key), part.role_key, task, after, known | _results(needs), **fields)

    every_part = list(map(part_step, plan.keys))
    own("mark_phase", "markPhase", every_part, {"phase": "synthesizing", "parts": plan.keys}, kind="join")
    last = plan.synthesis
    fields = {"outputKey": "deliverable", "outputSchema": last.output_schema}
    ask("synthesis", last.role_key, last.prompt, ["mark_phase"], known | _results(plan.keys), **fields)
    kept = {"deliverable": "{{ deliverable }}", "failedParts": "{{ failed_inputs }}"}
    own("persist_deliverable", "persistDeliverable", ["synthesis"], kept)

    pipeline: dict[str, Json] = {
        "id": f"{PIPELINE_PREFIX}{plan_id}",
        "name": f"Plan {plan_id}",
        "description": "Compiled from an approved plan, whose words are in the run's input.",
        "inputs": [
            {"key": "goal", "type": "multiline", "required": True},
            {"key": "briefs", "type": "json", "required": True},
        ],
        **({"budgetUsd": plan.budget.max_usd} if plan.budget else {}),
        "steps": steps,
    }
    return Compiled(pipeline, {"goal": plan.goal, "briefs": briefs})


def _results(keys: list[str]) -> dict[str, str]:
    return {f"The result of {key}": f"out_{key}" for key in keys}


def available(connection: Connection, workspace: str, agent_ids: list[str] | None) -> dict[str, str]:
    """These agents, or all but those made for a plan, each with what it is for."""
    if agent_ids is None:
        found = [agent for agent in records(connection, agents, workspace) if not _PLAN_AGENT_ID.fullmatch(agent.id)]
    else:
        found = [agent_service.find(connection, agents, workspace, agent_id) for agent_id in agent_ids]
    return {agent.id: agent.spec.get("description") or agent.spec.get("name") or "" for agent in found}


def resolve_terms(connection: Connection, workspace: str, terms: Terms) -> dict[str, Json]:
    """What is stored with the plan."""
    if terms.hire_like and terms.hire_model:
        raise Refused("Give hireLike or hireModel, not both.")
    like = agent_service.find(connection, agents, workspace, terms.hire_like).spec if terms.hire_like else {}
    hire = {name: like[name] for name in _COPIED_SETTINGS if name in like}
    hire |= {"model": terms.hire_model} if terms.hire_model else {}
    hire["tools"] = list(dict.fromkeys(terms.hire_tools)) if terms.space_id else []
    space = terms.space_id and {"id": terms.space_id, "mode": _space_mode(connection, workspace, terms.space_id)}
    return {"hire": hire, "space": space}


def authors_of_terms(connection: Connection, workspace: str, terms: Terms) -> Authors:
    return agent_service.find(connection, agents, workspace, terms.hire_like).authors if terms.hire_like else ()


def require_existing_agents(connection: Connection, workspace: str, proposal: Proposal) -> None:
    for role in proposal.roles:
        if role.existing_agent_id:
            agent_service.find(connection, agents, workspace, role.existing_agent_id)


def create(connection: Connection, plan: PlanRow, proposal: Proposal) -> dict[str, Json]:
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
            agent_service.put_agent(
                connection, plan.workspace_id, agent_id, AgentSpec.model_validate(spec), plan.authors
            )
        role_settings[role.role_key] = {"agentId": agent_id, **place}
    return role_settings


def delete(connection: Connection, plan: PlanRow) -> None:
    agent_ids = [_plan_agent_id(plan, role["roleKey"]) for role in plan.proposal["roles"] if "hireSpec" in role]
    delete_records(connection, agents, plan.workspace_id, agent_ids)


def role_views(connection: Connection, plan: PlanRow) -> list[RoleView]:
    def view(role: Json) -> RoleView:
        hired = "hireSpec" in role
        agent_id = _plan_agent_id(plan, role["roleKey"]) if hired else role["existingAgentId"]
        if hired:
            spec = AgentSpec.model_validate(plan.terms["hire"])
        else:
            agent = record_by_id(connection, agents, plan.workspace_id, agent_id)
            spec = AgentSpec.model_validate(agent.spec if agent else {"tools": []})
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
    if not (space := space_by_id(connection, workspace, space_id)):
        raise NotFound(f"There is no space '{space_id}'.")
    return space.mode
