"""Going on from a failure, in a further attempt at nested steps or in a retry of the run."""

from msgspec.structs import replace

from ..compiled import CompiledPipeline
from ..definition import Step
from .progress import Outcome, Progress, StepStatus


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
        else resume(compiled, progress)
        for step_id, progress in steps.items()
    }


def resume(compiled: CompiledPipeline, progress: Progress) -> Progress:
    if progress.spent:
        return Progress()
    resumed = Progress(steps=resume_steps(compiled, progress.steps), effects=progress.effects)
    if loop := progress.loop:
        resumed.loop = replace(loop, open={index: resume(compiled, item) for index, item in loop.open.items()})
    if rounds := progress.rounds:
        resumed.rounds = replace(rounds, current=rounds.current and resume(compiled, rounds.current))
    return resumed
