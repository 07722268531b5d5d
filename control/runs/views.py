"""Runs as people see them: references resolved, secrets masked."""

from collections.abc import Sequence
from contextlib import aclosing

from sqlalchemy import Connection, select, tuple_
from typing_extensions import TypedDict

from ...engine.jsondata import Json
from ...engine.results import GATE
from ...engine.scheduler.progress import Node, RunStatus, StepStatus
from ...engine.state import Writes, add_writes, fold_all
from ...engine.values import Value, map_of
from ...store import costs, nodes, runs, waits
from ...store.costs import Spent
from ...store.runs import PipelineRun
from ...store.tables.runs import nodes as nodes_table
from ...store.tables.runs import runs as runs_table
from ...store.tables.runs import waits as waits_table
from ...store.values import shown
from ..services import Services
from ..times import iso
from .sent_secrets import FROM_REQUESTS, masked_view, masker_of_run, with_credentials_masked


class RunSummary(TypedDict):
    id: str
    templateId: str
    templateName: str
    templateVersion: int | None
    digest: str
    event: str
    dryRun: bool
    status: RunStatus
    error: str | None
    failedStep: str | None
    retryOf: str | None
    parentRunId: str | None
    startedBy: str
    createdAt: str
    startedAt: str | None
    finishedAt: str | None
    url: str | None
    temporalUrl: str | None
    costUsd: float | None
    tokens: int


class StepView(TypedDict):
    status: StepStatus
    attempts: int
    error: str | None


class RunView(RunSummary):
    input: dict[str, Json]
    state: dict[str, Json]
    steps: dict[str, StepView]
    passEnv: list[str]


class GateView(TypedDict):
    gateId: str
    runId: str
    templateId: str
    stepId: str
    path: str
    prompt: str
    approvers: list[str] | None
    form: list[dict[str, Json]]
    mayReturn: bool
    openedAt: str
    expiresAt: str | None


def run_summaries(connection: Connection, services: Services, found: Sequence[PipelineRun]) -> list[RunSummary]:
    spent = costs.of_runs(connection, [run.id for run in found])
    maskers = {run.id: masker_of_run(connection, services, run) for run in found if run.error}
    summaries = (run_summary(services, run, spent.get(run.id, costs.NOTHING)) for run in found)
    return [masked_view(maskers[one["id"]], one) if one["error"] else one for one in summaries]


def run_summary(services: Services, run: PipelineRun, spent: Spent) -> RunSummary:
    ui, namespace = services.temporal_ui_url, services.client.namespace if services.client else "default"
    return {
        "id": run.id,
        "templateId": run.template_id,
        "templateName": run.template_name,
        "templateVersion": run.template_version,
        "digest": run.digest,
        "event": run.event,
        "dryRun": run.dry_run,
        "status": RunStatus(run.status),
        "error": run.error,
        "failedStep": run.failed_step,
        "retryOf": run.retry_of,
        "parentRunId": run.parent_run_id,
        "startedBy": run.started_by,
        "createdAt": iso(run.created_at),
        "startedAt": iso(run.started_at),
        "finishedAt": iso(run.finished_at),
        "url": services.run_url(run.workspace_id, run.id),
        "temporalUrl": ui and f"{ui}/namespaces/{namespace}/workflows/{run.id}",
        "costUsd": spent.usd,
        "tokens": spent.tokens,
    }


def run_view(connection: Connection, services: Services, run: PipelineRun) -> RunView:
    """A nested step shows as it is in the item or round that reached it last."""
    plan = services.plans.read(connection, run.workspace_id, run.digest)
    latest = nodes.latest_of_each_step(connection, run.id)
    steps = {step_id: StepView(status=StepStatus.PENDING, attempts=0, error=None) for step_id in plan.steps}
    steps |= {node.step: StepView(status=node.status, attempts=attempts_of(node), error=node.error) for node in latest}
    state = runs.data(connection, run.id, "state") if run.finished_at else None
    owner = run.workspace_id, run.family
    input = shown(connection, *owner, runs.data(connection, run.id, "input"))
    view: RunView = {
        **run_summary(services, run, costs.of_run(connection, run.id)),
        "input": with_credentials_masked(input) if run.event in FROM_REQUESTS else input,
        "state": shown(connection, *owner, state or state_so_far(connection, services, run, latest)),
        "steps": steps,
        "passEnv": plan.definition.pass_env,
    }
    return masked_view(masker_of_run(connection, services, run), view)


def attempts_of(node: Node) -> int:
    return node.attempts[-1].number if node.attempts else int(node.status is not StepStatus.SKIPPED)


def state_so_far(
    connection: Connection, services: Services, run: PipelineRun, latest: list[Node] | None = None
) -> Value:
    """The fold of the top-level steps that the log has as ended."""
    plan = services.plans.read(connection, run.workspace_id, run.digest)
    by_step = {node.step: node.writes for node in latest or nodes.latest_of_each_step(connection, run.id)}
    writes: Writes = {}
    for step in (*plan.main.steps, *plan.closing.steps):
        add_writes(writes, by_step.get(step.id, {}))
    return map_of(fold_all(writes)[0])


async def run_once_ended(services: Services, workspace: str, run_id: str, seconds: float) -> RunView:
    """The run, as soon as it has ended or when the time is up."""

    if seconds:
        async with aclosing(services.changes.watch(run_id, seconds)) as changes:
            async for _ in changes:
                if (await services.database.read_inline(runs.find, workspace, run_id)).finished_at:
                    break
    return await services.database.read(
        lambda connection, services: run_view(connection, services, runs.find(connection, workspace, run_id)), services
    )


def waiting_gates(
    connection: Connection, services: Services, workspace: str, run_id: str | None, after: tuple[float, str], limit: int
) -> list[tuple[tuple[float, str], GateView]]:
    """Oldest first, each with its place in that order. For a run, those of its children too."""
    order = waits_table.c.opened_at, waits_table.c.id
    # A gate is listed once the log has it as suspended, so that the list and the run agree.
    is_logged = (nodes_table.c.run_id == waits_table.c.run_id) & (nodes_table.c.seq == waits_table.c.seq)
    query = (
        select(waits_table, runs_table.c.template_id)
        .join(runs_table, runs_table.c.id == waits_table.c.run_id)
        .join(nodes_table, is_logged & (nodes_table.c.status == StepStatus.SUSPENDED.value))
        .where(waits_table.c.workspace_id == workspace, waits_table.c.kind == GATE, waits.is_waiting())
        .where(tuple_(*order) > after)
    )
    if run_id:
        query = query.where(waits_table.c.run_id.in_(runs.with_descendants(runs.find(connection, workspace, run_id))))
    gates: list[tuple[tuple[float, str], GateView]] = [
        (
            (gate.opened_at, gate.id),
            {
                "gateId": gate.id,
                "runId": gate.run_id,
                "templateId": gate.template_id,
                "stepId": gate.step_id,
                "path": gate.path,
                "prompt": gate.details["prompt"],
                "approvers": gate.details["approvers"],
                "form": gate.details["form"],
                "mayReturn": gate.details["mayReturn"],
                "openedAt": iso(gate.opened_at),
                "expiresAt": iso(gate.expires_at),
            },
        )
        for gate in connection.execute(query.order_by(*order).limit(limit))
    ]
    asking = (runs.by_id(connection, one) for one in {gate["runId"] for _, gate in gates})
    maskers = {run.id: masker_of_run(connection, services, run) for run in asking if run}
    return [(place, masked_view(maskers[gate["runId"]], gate)) for place, gate in gates if gate["runId"] in maskers]
