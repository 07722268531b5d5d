"""`flow.callPipeline`: a run that is a step of another."""

import msgspec
from sqlalchemy import Connection

from ...engine.bodies import Suspend
from ...engine.definition import PipelineDefinition, PipelineInput
from ...engine.errors import Conflict, Refused
from ...engine.inputs import with_spellings
from ...engine.invocation import Invocation
from ...engine.jsondata import Json, as_text, encode
from ...engine.limits import CALL_DEPTH
from ...engine.masking.masker import Masker
from ...engine.results import CHILD_RUN
from ...engine.scheduler.progress import RunStatus
from ...store import runs
from ...store.blobs import digest_of
from ...store.database import advisory_lock
from ...store.tables.runs import PipelineRun
from ...store.versions import VersionCache
from ..rights import joined
from ..services import Services
from .retrying import add_retry, progress_at_end
from .starting import (
    Start,
    add_run,
    start_of,
    starters_of,
    take_input,
    version_of,
    version_to_run,
)


def call_child(
    connection: Connection,
    services: Services,
    context: Invocation,
    masker: Masker,
    template_id: str,
    input: Json,
    spellings: dict[str, str],
) -> Suspend:
    parent = runs.locked(connection, context.run_id)
    if parent is None or parent.finished_at is not None:
        raise Conflict("The run has ended.")
    child_id = digest_of(context.opening_id.encode())[: len(parent.id)]
    if not (child := runs.by_id(connection, child_id)):
        start = Start(f"run {parent.id}", input, masker=masker, is_call=True, input_by=parent.authors)
        child = _add(connection, services, context, parent, child_id, template_id, start, spellings)
    return Suspend(CHILD_RUN, topic=child.id, details=msgspec.to_builtins(start_of(connection, services, child)))


def _add(
    connection: Connection,
    services: Services,
    context: Invocation,
    parent: PipelineRun,
    child_id: str,
    template_id: str,
    start: Start,
    spellings: dict[str, str],
) -> PipelineRun:
    if parent.call_depth >= CALL_DEPTH:
        raise Refused(f"Pipelines may call pipelines {CALL_DEPTH} deep, and this call is past that limit.")
    version = version_to_run(connection, services.cache, parent.workspace_id, template_id)
    # Without the input, which may name the attempt or the run, and so make every try look like a new call.
    call_key = digest_of(encode([context.idempotency_key, template_id]))
    columns: dict[str, object] = {
        "parent_run_id": parent.id,
        "parent_wait_id": context.opening_id,
        "started_by": start.by,
        "call_key": call_key,
    }
    earlier = runs.newest_in_family(connection, parent.family, call_key=call_key)
    resumed = earlier if earlier and _must_resume(connection, services.cache, earlier) else None
    columns["starters"] = joined(*(starters_of(connection, run) for run in (parent, resumed) if run))
    if resumed:
        version = version_of(connection, services.cache, resumed)
    start.input = _as_written(context, version.compiled.definition.inputs, start.input, spellings)
    given = take_input(connection, services, version, start, parent.family)
    if given.queue_key and _takes_callers_place(connection, parent, given.queue_key, version.compiled.definition):
        columns["admitted"] = True
    if resumed:
        try:
            return add_retry(connection, services, resumed, child_id, columns, given=given)
        except Conflict as error:
            remedy = f"Retry the run {resumed.id} by itself first, or retry this one from this step with force."
            raise Conflict(f"The earlier call cannot be resumed. {error} {remedy}") from None
    columns |= {"event": start.event, "family": parent.family, "call_depth": parent.call_depth + 1}
    columns |= {"event_depth": parent.event_depth}
    return add_run(connection, services, version, child_id, given, columns)


def _as_written(context: Invocation, inputs: list[PipelineInput], given: Json, spellings: dict[str, str]) -> Json:
    """Validation cannot see the child, so a spelling that is lost is told here."""
    typed = {declared.key for declared in inputs if declared.type != "json"}
    for key in sorted(spellings.keys() & given.keys() - typed):
        lost = f"The input '{key}' is written {spellings[key]}, and is passed as the number {as_text(given[key])}."
        context.log(f"{lost} Put it in quotes if it is text.")
    return with_spellings(inputs, given, spellings)


def _must_resume(connection: Connection, cache: VersionCache, earlier: PipelineRun) -> bool:
    """Whether an earlier call by this step did what must not be done twice. If not, a new one starts afresh."""
    if earlier.finished_at is None:
        raise Conflict(f"The run {earlier.id}, from an earlier call by this step, has not ended.")
    is_completed_retry = earlier.status == RunStatus.COMPLETED and earlier.retry_of is not None
    return is_completed_retry or progress_at_end(connection, cache, earlier).has_effects()


def _takes_callers_place(
    connection: Connection, parent: PipelineRun, queue_key: str, called: PipelineDefinition
) -> bool:
    """Whether one of its callers holds a place in its queue. Raises Refused if it would wait for ever."""
    callers = {run.id: run for run in runs.with_callers(connection, parent.id) if run.finished_at is None}
    if any(run.queue_key == queue_key for run in callers.values()):
        return True
    if not any(run.queue_key for run in callers.values()):
        return False
    advisory_lock(connection, "calls", parent.workspace_id)
    stuck: dict[str, bool] = {}

    def is_stuck(key: str) -> bool:
        if key not in stuck:
            stuck[key] = False
            held = runs.holding_places(connection, key)
            stuck[key] = bool(held) and all(run.id in callers or waits_for_stuck_queue(run) for run in held)
        return stuck[key]

    def waits_for_stuck_queue(run: PipelineRun) -> bool:
        return any(map(is_stuck, runs.queues_awaited(connection, run)))

    if not runs.has_room(connection, queue_key, called.max_parallel_runs or 1) and is_stuck(queue_key):
        raise Refused(
            f"This call would wait for ever: each run that holds a place of '{called.id}' is itself waiting for the "
            "place that this run or its caller holds. Retry once they have ended, or raise maxParallelRuns."
        )
    return False
