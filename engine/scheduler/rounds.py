"""`repeat`: the same work in rounds, each seeing what the earlier ones wrote."""

from collections.abc import Awaitable, Callable
from dataclasses import replace as replace_fields

from msgspec.structs import replace

from ..durations import parse_duration
from ..results import Failure
from ..state import GrowingState, Writes, add_writes
from ..values import Inline
from .progress import Outcome, Progress, RoundsProgress, StepStatus
from .runtime import Place, Runtime, cancelled, failed

RunRound = Callable[[Runtime, Place, Progress], Awaitable[Outcome]]


async def run_rounds(run: Runtime, place: Place, progress: Progress, run_round: RunRound) -> Outcome:
    repeat = place.step.repeat
    assert repeat
    rounds = progress.rounds = progress.rounds or RoundsProgress()
    state = GrowingState(place.read, rounds.writes)
    while True:
        here = replace_fields(
            place,
            role="round",
            path=f"{place.path}#{rounds.number}",
            trail=(*place.trail, progress.seq),
            read=state.read,
            locals=place.locals | {"round": Inline(rounds.number, 6)},
        )
        if rounds.ended is None:
            if not await run.sleep(rounds.wake_at or 0, f"{place.path}: wait for round {rounds.number}"):
                return _with_writes(cancelled(), rounds.writes)
            rounds.wake_at, rounds.current = None, rounds.current or Progress()
            outcome = await run_round(run, here, rounds.current)
            run.close(here, rounds.current, outcome)
            if outcome.status is not StepStatus.COMPLETED:
                return _with_writes(outcome, rounds.writes)
            state.add(outcome.writes)
            progress.effects |= rounds.current.has_effects()
            rounds.current, rounds.ended = None, replace(outcome, writes={})

        last = not rounds.ended.again
        if last and repeat.until is not None:
            verdict = await run.evaluate(here, "until")
            if verdict.failure:
                return _with_writes(failed(verdict.failure), rounds.writes)
            last = isinstance(verdict.output, Inline) and verdict.output.data
        if last:
            return _with_writes(rounds.ended, rounds.writes)
        if rounds.number >= repeat.max:
            progress.spent = True
            cause = "the work was sent back again" if rounds.ended.again else "`until` was still false"
            failure = Failure(f"{cause} after {repeat.max} rounds, its `max`", retry=False)
            return _with_writes(failed(failure), rounds.writes)
        rounds.number, rounds.ended = rounds.number + 1, None
        rounds.wake_at = run.now + parse_duration(repeat.every) if repeat.every else None


def _with_writes(outcome: Outcome, earlier: Writes) -> Outcome:
    """A copy, since a retry goes on from the earlier rounds' writes as they were."""
    writes: Writes = {}
    add_writes(writes, earlier)
    add_writes(writes, outcome.writes)
    return replace(outcome, writes=writes)
