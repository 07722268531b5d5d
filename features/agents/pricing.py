"""What tokens cost: by the agent's own `price`, or else by genai-prices, which is slow to import."""

from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from typing import TYPE_CHECKING

from sqlalchemy import Connection, Table

from ...engine.compiled import CompiledPipeline
from ...engine.definition import Step, walk_steps
from ...engine.errors import Refused
from ...engine.jsondata import Json
from ...engine.scheduler.machine import reached_steps
from . import tables
from .models import AgentSpec, Price
from .tables import agents, teams

if TYPE_CHECKING:
    from genai_prices.types import AbstractUsage

_MILLION = 10**6
_ASKING_BODIES = ("conversation.promptAgent", "flow.forEach", "team.dispatch")


def at_price(price: Price, input: int, output: int, cache_read: int = 0, cache_write: int = 0) -> Decimal:
    """`input` counts the cached tokens too."""
    parts = (
        (max(input - cache_read - cache_write, 0), price.input_per_m_tok),
        (output, price.output_per_m_tok),
        (cache_read, price.cache_read_per_m_tok),
        (cache_write, price.cache_write_per_m_tok),
    )
    total = sum(count * Decimal(str(price.input_per_m_tok if rate is None else rate)) for count, rate in parts)
    return Decimal(total) / _MILLION


def at_list_price(usage: "AbstractUsage", model: str, provider: str, url: str | None) -> Decimal | None:
    """The address comes first, since many services speak one provider's protocol at prices of their own."""
    from genai_prices import calc_price

    if url:
        with suppress(LookupError, ValueError):
            return calc_price(usage, model, provider_api_url=url).total_price
    with suppress(LookupError, ValueError):
        return calc_price(usage, model, provider_id=provider).total_price
    return None


def has_list_price(model: str, provider: str, url: str | None) -> bool:
    from genai_prices import Usage

    return at_list_price(Usage(input_tokens=1, output_tokens=1), model, provider, url) is not None


def refuse_unpriced(connection: Connection, workspace: str, compiled: CompiledPipeline, event: str) -> None:
    """A budget cannot be kept with a model that has no price, and it is better to say so before any step has run.

    It looks at the agents and models that are named outright. The others are checked as their steps run.
    """
    if compiled.definition.budget_usd is None:
        return
    reached = reached_steps(compiled, event)
    main = [step for number, step in enumerate(compiled.main.steps) if reached is None or reached[number]]
    for _, step in walk_steps([*main, *compiled.closing.steps]):
        for agent in _agents_of(connection, workspace, step) if step.body_key in _ASKING_BODIES else ():
            if cause := _why_unpriced(agent):
                raise Refused(f"budgetUsd cannot be kept, since in step '{step.id}' {cause}.")


def _agents_of(connection: Connection, workspace: str, step: Step) -> Iterator[AgentSpec]:
    def stored(table: Table, name: Json) -> Json:
        record = tables.record_by_id(connection, table, workspace, name) if _is_literal(name) else None
        return record.spec if record else None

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
    if agent.price:
        return None
    if agent.command:
        return "the agent's cost is unknown. Give it a `price`"
    if not agent.model or _may_have_list_price(agent.model, agent.base_url):
        return None
    return f"the price of {agent.model} is unknown. Use an agent that has a `price`"


def _may_have_list_price(model: str, base_url: str | None) -> bool:
    from genai_prices.data_snapshot import get_snapshot

    protocol, _, name = (part.strip() for part in model.partition(":"))
    # Without an address, only the worker knows which service will answer.
    providers = [protocol.partition("-")[0]] if base_url else [provider.id for provider in get_snapshot().providers]
    return any(has_list_price(name, provider, base_url) for provider in providers)
