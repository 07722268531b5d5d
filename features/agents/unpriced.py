"""A budget cannot be kept with a model that has no price, and it is better to say so before any step has run."""

from collections.abc import Iterator

from sqlalchemy import Connection, Table, select

from ...engine.definition import Step, walk_steps
from ...engine.errors import Refused
from ...engine.jsondata import Json
from ...engine.plan import Plan
from ...engine.scheduler.machine import reached_steps
from .spec import AgentSpec
from .tables import agents, teams

_ASKING_BODIES = ("conversation.promptAgent", "flow.forEach", "team.dispatch")


def refuse_unpriced(connection: Connection, workspace: str, plan: Plan, event: str) -> None:
    """Of the agents and models that are named outright. The others are checked as their steps run."""
    if plan.definition.budget_usd is None:
        return
    reached = reached_steps(plan, event)
    main = [step for number, step in enumerate(plan.main.steps) if reached is None or reached[number]]
    for _, step in walk_steps([*main, *plan.closing.steps]):
        for agent in _agents_of(connection, workspace, step) if step.body_key in _ASKING_BODIES else ():
            if cause := _why_unpriced(agent):
                raise Refused(f"budgetUsd cannot be kept, since in step '{step.id}' {cause}.")


def _agents_of(connection: Connection, workspace: str, step: Step) -> Iterator[AgentSpec]:
    def stored(table: Table, name: Json) -> Json:
        query = select(table.c.spec).filter_by(workspace_id=workspace, id=name)
        return connection.scalar(query) if _is_literal(name) else None

    settings = step.settings
    if _is_literal(model := settings.get("model")):
        yield AgentSpec.model_construct(model=model)
    team = stored(teams, settings.get("teamId")) or {}
    asks_all = settings.get("dispatchMode", "allParallel") == "allParallel"
    for name in (settings.get("agentId"), *(team.get("members", ()) if asks_all else [team.get("leader")])):
        if spec := stored(agents, name):
            yield AgentSpec.model_validate(spec)


def _is_literal(setting: Json) -> bool:
    return isinstance(setting, str) and "{" not in setting and setting.isprintable()


def _why_unpriced(agent: AgentSpec) -> str | None:
    if agent.price or agent.reports_cost:
        return None
    if agent.command:
        return "the agent's cost is unknown. Give it a `price`, or `reportsCost: true`"
    if not agent.model or _may_have_list_price(agent.model, agent.base_url):
        return None
    return f"the price of {agent.model} is unknown. Use an agent that has a `price`"


def _may_have_list_price(model: str, base_url: str | None) -> bool:
    from genai_prices.data_snapshot import get_snapshot

    from .pricing import has_list_price

    protocol, _, name = (part.strip() for part in model.partition(":"))
    # Without an address, only the worker knows which service will answer.
    providers = [protocol.partition("-")[0]] if base_url else [provider.id for provider in get_snapshot().providers]
    return any(has_list_price(name, provider, base_url) for provider in providers)
