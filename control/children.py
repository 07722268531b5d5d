"""`flow.callPipeline`: a run that is a step of another."""

import asyncio

import msgspec
from sqlalchemy import Connection, select

from ..activities.context import WorkerContext
from ..engine.context import Suspend
from ..engine.definition import PipelineInput
from ..engine.errors import Conflict, Refused, StepError
from ..engine.inputs import with_spellings
from ..engine.jsondata import Json, as_text, encode
from ..engine.limits import CALL_DEPTH
from ..engine.results import CHILD_RUN
from ..engine.scheduler.progress import RunStatus
from ..engine.values import Value
from ..store import runs
from ..store.blobs import digest_of
from ..store.runs import PipelineRun
from ..store.tables.runs import runs as runs_table
from .call_queues import takes_callers_place
from .hub import Hub
from .retrying import add_retry, progress_at_end
from .starting import Start, add_run, start_of, take_input, version_of, version_to_run


class ChildRunsOf:
    def __init__(self, hub: Hub, context: WorkerContext) -> None:
        self._hub, self._context = hub, context

    async def call(self, template_id: str, input: dict[str, Json], spellings: dict[str, str]) -> Suspend:
        try:
            return await asyncio.shield(self._hub.transact(_call, self._context, template_id, input, spellings))
        except Refused as error:
            raise StepError(str(error), retry=False) from None


def _call(
    connection: Connection, hub: Hub, context: WorkerContext, template_id: str, input: Json, spellings: dict[str, str]
) -> Suspend:
    parent = runs.locked(connection, context.run_id)
    if parent is None or parent.finished_at is not None:
        raise Conflict("The run has ended.")
    child_id = digest_of(context.opening_id.encode())[: len(parent.id)]
    child = runs.by_id(connection, child_id) or _add(
        connection, hub, context, parent, child_id, template_id, input, spellings
    )
    return Suspend(CHILD_RUN, topic=child.id, details=msgspec.to_builtins(start_of(connection, hub, child)))


def _add(
    connection: Connection,
    hub: Hub,
    context: WorkerContext,
    parent: PipelineRun,
    child_id: str,
    template_id: str,
    input: Json,
    spellings: dict[str, str],
) -> PipelineRun:
    if parent.call_depth >= CALL_DEPTH:
        raise Refused(f"Pipelines may call pipelines {CALL_DEPTH} deep, and this call is past that limit.")
    version = version_to_run(connection, hub, parent.workspace_id, template_id)
    # Without the input, which may name the attempt or the run, and so make every try look like a new call.
    call_key = digest_of(encode([context.idempotency_key, template_id]))
    columns: dict[str, object] = {
        "parent_run_id": parent.id,
        "parent_wait_id": context.opening_id,
        "started_by": f"run {parent.id}",
        "call_key": call_key,
    }
    calls = select(runs_table).filter_by(family=parent.family, call_key=call_key).order_by(runs_table.c.number.desc())
    earlier = connection.execute(calls.limit(1)).first()
    resumed = earlier if earlier and _must_go_on_from(connection, hub, earlier) else None
    if resumed:
        version = version_of(connection, hub, resumed)
    input = _as_written(context, version.plan.definition.inputs, input, spellings)
    start = Start(f"run {parent.id}", input, is_call=True)
    packed, queue_key = take_input(connection, hub, version, start, parent.family, context.scope.values.masker)
    if queue_key and takes_callers_place(connection, parent, queue_key, version.plan.definition):
        columns["admitted"] = True
    if resumed:
        return _go_on_from(connection, hub, resumed, child_id, columns, (packed, queue_key))
    columns |= {"event": start.event, "family": parent.family, "call_depth": parent.call_depth + 1}
    columns |= {"event_depth": parent.event_depth}
    return add_run(connection, hub, version, child_id, packed, queue_key, columns)


def _as_written(context: WorkerContext, inputs: list[PipelineInput], given: Json, spellings: dict[str, str]) -> Json:
    """Validation cannot see the child, so a spelling that is lost is told here."""
    typed = {declared.key for declared in inputs if declared.type != "json"}
    for key in sorted(spellings.keys() & given.keys() - typed):
        lost = f"The input '{key}' is written {spellings[key]}, and is passed as the number {as_text(given[key])}."
        context.log(f"{lost} Put it in quotes if it is text.")
    return with_spellings(inputs, given, spellings)


def _must_go_on_from(connection: Connection, hub: Hub, earlier: PipelineRun) -> bool:
    """Whether an earlier call by this step did what must not be done twice. If not, a new one starts afresh."""
    if earlier.finished_at is None:
        raise Conflict(f"The run {earlier.id}, from an earlier call by this step, has not ended.")
    if earlier.status == RunStatus.COMPLETED:
        return earlier.retry_of is not None or progress_at_end(connection, hub, earlier).has_effects()
    return progress_at_end(connection, hub, earlier).has_effects()


def _go_on_from(
    connection: Connection,
    hub: Hub,
    earlier: PipelineRun,
    child_id: str,
    columns: dict[str, object],
    given: tuple[Value, str | None],
) -> PipelineRun:
    try:
        return add_retry(connection, hub, earlier, child_id, columns, given=given)
    except Conflict as error:
        remedy = f"Retry the run {earlier.id} by itself first, or retry this one from this step with force."
        raise Conflict(f"The earlier call cannot be resumed. {error} {remedy}") from None
