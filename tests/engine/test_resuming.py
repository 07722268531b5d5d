"""A suspended step whose body runs again, in the same attempt."""

import msgspec
import pytest

from stepwell.engine.bodies import StepResult, Suspend
from stepwell.engine.errors import StepError
from stepwell.engine.invocation import pack_whole
from stepwell.engine.results import Result
from stepwell.engine.scheduler.progress import RunProgress
from stepwell.engine.values import inline
from support.simulating import Rehearsal, compile_pipeline
from support.steps import for_each, step


class Pausing(Rehearsal):
    """Each body takes `moves` in order: seconds to pause, None to pause for an answer, or an error to raise."""

    def __init__(self, moves, one_step=None, **fields):
        self.moves, self.calls = moves, []
        super().__init__(compile_pipeline(one_step or work(), **fields))

    def perform(self, turn, now):
        resumed = turn.turn.resumed
        self.calls.append((turn.opening_id.removeprefix("simulated."), now, resumed and resumed.answer.data))
        move = [*self.moves, "done"][resumed.number if resumed else 0]
        if isinstance(move, StepError):
            raise move
        returned = move if move == "done" else StepResult(suspend=Suspend("pause", seconds=move, rerun=True))
        return turn.conclude(returned, pack_whole, began=now, now=now)

    def answer(self, waiting):
        return Result(inline("yes"))


def work(**fields):
    return step("work", "test.work", {}, outputKey="out", **fields)


def test_each_pause_ends_in_a_call_with_an_id_of_its_own():
    run = Pausing([5, None, 5], work(outputSchema={"const": "done"}))
    run.run()
    assert run.calls == [("1.1", 0, None), ("1.1.1", 5, None), ("1.1.2", 5, "yes"), ("1.1.3", 10, None)]
    assert run.state == {"out": "done"}
    assert [(one.started_at, one.finished_at) for one in run.nodes[1].attempts] == [(0, 10)]


@pytest.mark.parametrize("one_step", [work(), for_each([1, 2, 3], work(), concurrency=2)])
def test_continuing_as_new_at_any_moment_changes_nothing(one_step):
    whole = Pausing([5, None, 5], one_step)
    whole.run()
    for moment in range(len(whole.calls) * 2):
        run = Pausing([5, None, 5], one_step)
        for _ in range(moment):
            run.advance()
        if run.scheduler.can_continue_as_new:
            run.continue_from(msgspec.json.decode(msgspec.json.encode(run.scheduler.progress), type=RunProgress))
        run.run()
        assert (sorted(run.calls), run.state) == (sorted(whole.calls), whole.state)


@pytest.mark.parametrize(("idempotent", "calls"), [(False, ["1.1", "1.1.1"]), (True, ["1.1", "1.1.1", "1.2", "1.2.1"])])
def test_a_failure_on_resuming_is_retried_only_if_the_step_may_begin_again(idempotent, calls):
    run = Pausing([5, StepError("broken")], work(idempotent=idempotent, retryPolicy={"maxAttempts": 2}))
    run.run()
    assert (run.status, [call[0] for call in run.calls]) == ("failed", calls)


def test_all_pauses_of_an_attempt_share_one_deadline():
    run = Pausing([40] * 10, suspendedStepTimeout="100s")
    run.run()
    assert (run.now, len(run.calls)) == (100, 3)
    assert "suspendedStepTimeout" in run.error


def test_a_cancel_during_a_pause_resumes_nothing():
    run = Pausing([5])
    run.advance()
    run.cancel()
    run.run()
    assert (run.status, len(run.calls)) == ("cancelled", 1)
