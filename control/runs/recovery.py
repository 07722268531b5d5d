"""What the store knows of a run whose workflow was lost, or that was restored, so that no effect is repeated."""

from msgspec.structs import replace
from sqlalchemy import Connection

from ...engine.scheduler.progress import OPEN_STEP, Progress, RunProgress, RunStatus, StepStatus
from ...engine.scheduler.rewind import is_finished, progress_from_log
from ...store import claims, nodes, runs, waits
from ...store.locked_versions import VersionCache
from ...workflows.messages import RunEnd
from .views import state_so_far


def with_recovered_progress(connection: Connection, cache: VersionCache, end: RunEnd) -> RunEnd:
    """An end that the interpreter gave is whole already."""
    if end.state or end.progress or not (run := runs.by_id(connection, end.run.id)):
        return end
    compiled = cache.read(connection, run.workspace_id, run.digest)
    latest = nodes.latest_of_each_step(connection, run.id)
    closed = (replace(node, status=StepStatus.CANCELLED) if node.status in OPEN_STEP else node for node in latest)
    logged = progress_from_log(compiled, (node for node in closed if not node.trail)).steps
    # A retry began with the work of earlier runs, and its own log may not have come to that yet.
    began: RunProgress = runs.data(connection, run.id, "progress") or RunProgress()
    steps = began.steps | logged

    # A claimed step goes on without its workflow, and the log of a worker that died may lack it altogether.
    claimed = claims.seqs_with_effects(connection, run.id)
    log_has_gaps = any(nodes.by_seq(connection, run.id, seq) is None for seq in claimed)
    for step_id in sorted(
        {compiled.outermost(name) for name, traits in compiled.traits.items() if not traits.idempotent}
    ):
        progress = steps.get(step_id, Progress())
        finished = progress.outcome and is_finished(compiled.steps[step_id], progress.outcome)
        if not finished and (log_has_gaps or progress.seq in claimed):
            steps[step_id] = replace(progress, effects=True, spent=True)
    state = state_so_far(compiled, latest)
    return replace(end, state=state, progress=RunProgress(steps=steps, epochs=began.epochs), effects=True)


def runs_that_may_repeat_effects(connection: Connection, cache: VersionCache) -> list[str]:
    """The open runs that could do again, unasked, what they have done since a backup, of any release's schema."""
    found = []
    for run_id, workspace, digest, status in runs.open_in_any_schema(connection):
        compiled = cache.read(connection, workspace, digest)
        latest = nodes.latest_of_each_step(connection, run_id)
        done = {node.step for node in latest if node.status in (StepStatus.COMPLETED, StepStatus.SKIPPED)}
        left = (traits for step, traits in compiled.traits.items() if compiled.outermost(step) not in done)
        has_effects = any(traits.may_have_effects for traits in left)
        if has_effects and not (status == RunStatus.SUSPENDED and waits.only_gates_suspended(connection, run_id)):
            found.append(run_id)
    return found
