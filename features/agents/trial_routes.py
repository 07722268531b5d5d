"""Trials: the turns of agent steps that an eval has run for real."""

from pydantic import Field
from sqlalchemy import Connection
from typing_extensions import TypedDict

from ...api.routing import Editor, TheServices, Viewer, WaitSeconds, workspace_router
from ...control.pipelines import publishing
from ...control.runs import starting
from ...control.runs.budgets import LARGEST_USD
from ...control.runs.views import run_once_ended
from ...control.services import Services
from ...control.sources import Upload
from ...engine.definition import Duration, Identifier, Key, Spec
from ...engine.errors import NotFound
from ...engine.jsondata import Json, encode
from ...store import costs, runs
from ...store.tables.runs import TRIAL_EVENT
from .trials import AskingBody

router = workspace_router("agents")

_PIPELINE = "agent_trial"
_PASSED_ON = ("bodyKey", "settings", "outputSchema", "model")


class TrialRequest(Spec):
    step_id: Identifier
    body_key: AskingBody
    settings: dict[str, Json] = Field(description="Rendered. For `flow.forEach`, `prompt` is the list of prompts.")
    output_schema: dict[str, Json] | None = None
    model: Key | None = Field(default=None, description="In place of each agent's: `provider:name`, or an agent's id.")
    timeout: Duration | None = None
    queue: Identifier | None = None
    budget_usd: float = Field(gt=0, le=LARGEST_USD, strict=True)


class TrialView(TypedDict):
    runId: str
    ended: bool
    answer: Json
    error: str | None
    blocked: bool
    """Whether the error says nothing of the prompt, as with a spent budget or an outage."""
    costUsd: float
    heldUsd: float
    """What calls that were cut off may have cost besides."""


@router.post("/agent-trials")
async def start_trial(services: TheServices, caller: Editor, request: TrialRequest) -> TrialView:
    """Starts a run of one agent step, with no space and only tools that read. Its end sets off no trigger."""
    given = request.model_dump()
    settings = {name: f"{{{{ input.{name} }}}}" for name in _PASSED_ON}
    step = {"id": request.step_id, "bodyKey": "agent.trial", "with": settings, "outputKey": "trial"}
    step |= {name: given[name] for name in ("timeout", "queue") if given[name]}
    pipeline = {"id": _PIPELINE, "name": f"Eval of {request.step_id}", "budgetUsd": request.budget_usd, "steps": [step]}
    prepared = await publishing.prepare_upload(services, caller, Upload(encode(pipeline)))
    digest = (await services.transact(publishing.save_unlisted, services, caller, prepared)).version.digest
    input = {name: given[name] for name in _PASSED_ON}
    start = starting.Start(caller.name, input, event=TRIAL_EVENT, chosen_by=caller.authors, input_by=caller.authors)
    run, _ = await services.transact(starting.start_run, services, caller.workspace, _PIPELINE, start, digest)
    return await _trial(services, caller.workspace, run.id, 0)


@router.get("/agent-trials/{id}")
async def get_trial(services: TheServices, caller: Viewer, id: str, wait: WaitSeconds = 0) -> TrialView:
    return await _trial(services, caller.workspace, id, wait)


async def _trial(services: Services, workspace: str, run_id: str, wait: float) -> TrialView:
    def account(connection: Connection) -> tuple[int, int, int | None]:
        if not (found := runs.find(connection, workspace, run_id)).is_trial:
            raise NotFound(f"Run {found.id} is not a trial.")
        return costs.account(connection, found)

    run = await run_once_ended(services, workspace, run_id, wait)
    spent, held, _ = await services.database.read(account)
    outcome, error = run["state"].get("trial") or {}, run["error"] and run["error"].partition(" failed: ")[2]
    if run["finishedAt"] and not outcome:
        # An agent that is too slow has failed. One that was cancelled, or that no worker took, has not been tried.
        is_slow = bool(error and error.startswith("timed out") and "waiting for a worker" not in error)
        outcome = {"error": error or run["error"] or f"the run is {run['status']}", "blocked": not is_slow}
    return {
        "runId": run["id"],
        "ended": run["finishedAt"] is not None,
        "answer": outcome.get("answer"),
        "error": outcome.get("error"),
        "blocked": outcome.get("blocked", False),
        "costUsd": costs.to_usd(spent),
        "heldUsd": costs.to_usd(held),
    }
