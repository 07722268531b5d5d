"""Retry: the progress that a new run starts from, given the progress at which an earlier one ended."""

from collections.abc import Iterable

from msgspec.structs import replace

from ..compiled import CompiledPipeline
from ..definition import Step, walk_steps
from ..errors import Conflict, Refused, suggestion
from ..results import Failure
from .progress import Node, Outcome, Progress, RunProgress, RunStatus, StepStatus


def is_finished(step: Step, outcome: Outcome) -> bool:
    """Whether the run went on from it. A tolerated failure counts: the steps after it have acted on it."""
    if outcome.status is StepStatus.FAILED:
        return step.continue_on_fail and not (outcome.failure and outcome.failure.fatal)
    return outcome.status is not StepStatus.CANCELLED


def would_repeat_effects(progress: Progress) -> bool:
    """Whether resuming it would start some part over that has had an effect."""
    if progress.spent:
        return progress.has_effects()
    return any(would_repeat_effects(part) for part in progress.parts())


def resume_steps(compiled: CompiledPipeline, steps: dict[str, Progress]) -> dict[str, Progress]:
    """Finished steps are kept whole; the others keep their finished items, rounds and nested steps."""
    return {
        step_id: replace(progress, seq=0, spent=False)
        if progress.outcome and is_finished(compiled.steps[step_id], progress.outcome)
        else _resume(compiled, progress)
        for step_id, progress in steps.items()
    }


def _resume(compiled: CompiledPipeline, progress: Progress) -> Progress:
    if progress.spent:
        return Progress()
    resumed = Progress(steps=resume_steps(compiled, progress.steps), effects=progress.effects)
    if loop := progress.loop:
        resumed.loop = replace(loop, open={index: _resume(compiled, item) for index, item in loop.open.items()})
    if rounds := progress.rounds:
        resumed.rounds = replace(rounds, current=rounds.current and _resume(compiled, rounds.current))
    return resumed


def rewind(
    compiled: CompiledPipeline, ended: RunProgress, run_id: str, start: str | None = None, force: bool = False
) -> RunProgress:
    """The progress that the run `run_id` starts from. Raises Refused where going on would not be safe."""
    main = {step_id: progress for step_id, progress in ended.steps.items() if step_id in compiled.main.number}
    if start in compiled.closing.number:
        return RunProgress(steps=_as_they_ended(main), ending=ended.ending, epochs=ended.epochs)
    if start is None:
        _refuse_after_finally(compiled, ended)
    again = _run_again(compiled, main, start, force)
    if start is None and not again:
        _refuse_if_all_is_kept(compiled, ended)
    repeated = [
        step_id
        for step_id, progress in main.items()
        if (progress.has_effects() if step_id in again else _resumes_unsafely(compiled, step_id, progress))
    ]
    if repeated and not force:
        raise Conflict(
            f"This retry would repeat finished work that is not idempotent, in {_names(repeated)}. "
            "Retry from a later step, or say force."
        )
    # Finished work that is done again on purpose must not be taken for a duplicate by its idempotency key.
    redone = {*repeated, *(step_id for step_id in again if _has_completed(main.get(step_id))), *compiled.closing.number}
    return RunProgress(
        steps=resume_steps(compiled, {step_id: progress for step_id, progress in main.items() if step_id not in again}),
        epochs=ended.epochs | dict.fromkeys(sorted(redone), run_id),
        started_at=ended.started_at,
    )


def _as_they_ended(steps: dict[str, Progress]) -> dict[str, Progress]:
    return {step_id: replace(progress, seq=0) for step_id, progress in steps.items()}


def _has_completed(progress: Progress | None) -> bool:
    return bool(progress and progress.outcome and progress.outcome.status is StepStatus.COMPLETED)


def _resumes_unsafely(compiled: CompiledPipeline, step_id: str, progress: Progress) -> bool:
    finished = progress.outcome and is_finished(compiled.steps[step_id], progress.outcome)
    return not finished and would_repeat_effects(progress)


def _refuse_after_finally(compiled: CompiledPipeline, ended: RunProgress) -> None:
    closing = ((step_id, ended.steps.get(step_id)) for step_id in compiled.closing.number)
    ran = [name for name, step in closing if step and step.outcome and step.outcome.status is not StepStatus.SKIPPED]
    if ran:
        raise Conflict(
            f"The run's `finally` steps ran ({_names(ran)}) and may have undone earlier work. "
            "Say which step to retry from."
        )


def _refuse_if_all_is_kept(compiled: CompiledPipeline, ended: RunProgress) -> None:
    if not ended.ending or ended.ending.status is not RunStatus.FAILED or ended.ending.fatal:
        return
    outcomes = ((step, ended.steps.get(step.id, Progress()).outcome) for step in compiled.main.steps)
    if all(outcome and is_finished(step, outcome) for step, outcome in outcomes):
        raise Conflict("No step of the run failed, so a retry would end the same way. Say which step to retry from.")


def _run_again(compiled: CompiledPipeline, main: dict[str, Progress], start: str | None, force: bool) -> set[str]:
    """The top-level steps that start over."""
    outcomes = {step_id: progress.outcome for step_id, progress in main.items() if progress.outcome}
    if start is None:
        if len(outcomes) < len(compiled.main.steps) or not all(
            is_finished(compiled.steps[i], o) for i, o in outcomes.items()
        ):
            return set()
        # Every step finished and still the run failed, so only a tolerated failure can turn out otherwise.
        starts = [step_id for step_id, outcome in outcomes.items() if outcome.status is StepStatus.FAILED]
    elif start not in compiled.steps:
        raise Refused(f"The pipeline has no step '{start}'. {suggestion(start, compiled.steps)}".rstrip())
    elif start in compiled.parent:
        raise Refused(f"Step '{start}' is nested. Retry from '{compiled.outermost(start)}', which holds it.")
    elif not force and not (start in outcomes and is_finished(compiled.steps[start], outcomes[start])):
        return set()
    else:
        starts = [start]
    reached = compiled.main.reached_from([compiled.main.number[step_id] for step_id in starts])
    return {step.id for step, is_reached in zip(compiled.main.steps, reached, strict=True) if is_reached}


def _names(step_ids: list[str]) -> str:
    shown = ", ".join(f"'{step_id}'" for step_id in step_ids[:10])
    return shown if len(step_ids) <= 10 else f"{shown} and {len(step_ids) - 10} more"


def progress_from_log(compiled: CompiledPipeline, nodes: Iterable[Node]) -> RunProgress:
    """For a run that was ended from outside, and left only its top-level nodes. Loops and rounds start over."""
    progress = RunProgress()
    for node in nodes:
        step = compiled.steps[node.step]
        traits = [compiled.traits[inner.id] for _, inner in walk_steps([step])]
        risky = any(one.may_have_effects for one in traits)
        failure = Failure(node.error) if node.error else None
        outcome = Outcome(node.status, node.output, node.routes, node.writes, failure)
        has_parts = bool(step.steps or step.repeat or step.items is not None)
        effects = risky and node.status is not StepStatus.SKIPPED and (has_parts or is_finished(step, outcome))
        progress.steps[step.id] = Progress(node.seq, node.started_at, outcome, effects=effects, spent=has_parts)
    return progress
