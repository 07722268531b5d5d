"""Trying an agent out."""

from pydantic import Field

from ...api.routing import Editor, TheServices, WaitSeconds, workspace_router
from ...control.pipelines import publishing
from ...control.runs import starting
from ...control.runs.budgets import LARGEST_USD
from ...control.runs.views import RunView, run_once_ended
from ...control.sources import Upload
from ...engine.definition import Spec
from ...engine.jsondata import encode
from . import service
from .models import AgentSpec
from .pricing import is_metered
from .tables import agents

router = workspace_router("agents")

_PIPELINE = "agent_check"
_USUAL_BUDGET_USD = 1


class CheckRequest(Spec):
    budget_usd: float | None = Field(
        default=None, gt=0, le=LARGEST_USD, strict=True, description="By default 1, if a budget can bound the agent."
    )


@router.post("/agents/{id}/check")
async def check_agent(
    services: TheServices, caller: Editor, id: str, request: CheckRequest | None = None, wait: WaitSeconds = 0
) -> RunView:
    """Starts a run in which the agent reads, edits and runs a command. It completes if all three had their effect."""
    record = await services.database.read(service.find, agents, caller.workspace, id)
    usual = _USUAL_BUDGET_USD if is_metered(AgentSpec.model_validate(record.spec)) else None
    budget = (request and request.budget_usd) or usual
    step = {"id": "check", "bodyKey": "agent.check", "with": {"agentId": id}, "outputKey": "check", "timeout": "20m"}
    pipeline = {"id": _PIPELINE, "name": f"Check of {id} ({f'at most ${budget:g}' if budget else 'with no budget'})"}
    source = encode({**pipeline, **({"budgetUsd": budget} if budget else {}), "steps": [step]})
    prepared = await publishing.prepare_upload(services, caller, Upload(source))
    digest = (await services.transact(publishing.save_unlisted, services, caller, prepared)).version.digest
    start = starting.Start(caller.name, chosen_by=caller.authors, input_by=caller.authors)
    run, _ = await services.transact(starting.start_run, services, caller.workspace, _PIPELINE, start, digest)
    return await run_once_ended(services, caller.workspace, run.id, wait)
