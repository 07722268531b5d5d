"""Pipelines that start when runs end, and so could start themselves."""

import pytest

from support.steps import fail, put, step
from support.triggers import Triggered
from support.workspaces import new_workspace


@pytest.fixture
def own(stack):
    return new_workspace(stack)


def on(own, event, *steps, match=None, **fields):
    return Triggered(own, {"type": "event", "event": event, "match": match or {}}, *steps, **fields)


def settle(own):
    """A run that an ending starts is stored with that ending, so none can follow once all have ended."""
    while unfinished := [run for run in own.items("/runs", limit=1000) if not run["finishedAt"]]:
        own.ended(unfinished[0], None)


@pytest.mark.parametrize(("event", "work"), [("RunFailed", fail("f")), ("RunCompleted", put("a", 1))])
def test_a_pipelines_own_ending_does_not_start_it(own, event, work):
    alert = on(own, event, work, match={"unlisted": False})
    for _ in range(2):
        own.run(work, status=None)
        settle(own)
    assert alert.outcomes() == ["started", "filtered"] * 2
    assert "its own" in alert.firings()[-1]["reason"] and "templateId" in alert.firings()[-1]["reason"]


def test_nor_does_the_ending_of_a_run_that_it_called(own):
    inner = own.publish(fail("f"))
    outer = own.publish(step("c", "flow.callPipeline", {"templateId": inner}))
    alert = on(own, "RunFailed", step("c", "flow.callPipeline", {"templateId": outer}))
    own.ended(own.start(inner), "failed")
    settle(own)
    assert alert.outcomes() == ["started", "filtered", "filtered", "filtered"]


def test_two_failing_alerts_each_report_the_other_once(own):
    pair = [on(own, "RunFailed", fail("f")) for _ in range(2)]
    broken = own.run(fail("f"), status="failed")["templateId"]
    settle(own)
    for alert, other in (pair, pair[::-1]):
        assert [own.get(run)["input"]["templateId"] for run in alert.runs()] == [broken, other.id]


@pytest.mark.parametrize("named", ["again", ["other", "again"]])
def test_a_match_that_names_the_pipeline_starts_it_again_as_far_as_the_limit(own, named):
    again = on(own, "RunFailed", fail("f"), match={"templateId": named}, id="again")
    own.start("again")
    settle(own)
    assert again.outcomes() == ["started"] * 15 + ["refused"]
