"""A trigger's switch, when a new version is published."""

import json

import pytest

from support.stack import ok
from support.steps import put
from support.triggers import Triggered, emit
from support.workspaces import new_workspace


@pytest.fixture
def own(stack):
    return new_workspace(stack)


def publish(own, name, *triggers):
    """Gives the warnings."""
    source = json.dumps({"id": name, "triggers": triggers, "steps": [put("a", 1)]})
    return [fault["message"] for fault in ok(own.api.post("/templates?publish=true", content=source))["faults"]]


def switches(own, name):
    return {one["event"]: one["enabled"] for one in own.items("/triggers", templateId=name)}


@pytest.mark.parametrize(
    "trigger",
    [{"type": "schedule", "every": "1d"}, {"type": "webhook"}, {"type": "event", "event": "rain"}, {"type": "manual"}],
    ids=lambda trigger: trigger["type"],
)
def test_the_switch_follows_whichever_changed_last_the_file_or_a_person(own, trigger):
    pipeline = Triggered(own, trigger)
    first = pipeline.trigger()

    def after(**fields):
        warnings = publish(own, pipeline.id, trigger | fields)
        now = pipeline.trigger()
        assert (now["id"], now.get("token")) == (first["id"], first.get("token"))
        assert bool(now["nextFirings"]) == (now["enabled"] and trigger["type"] == "schedule")
        return now["enabled"], [warning.partition(" stays ")[2].partition(",")[0] for warning in warnings]

    assert after(enabled=False) == (False, [])
    assert after() == (True, [])
    pipeline.switch(False)
    assert after(input={"n": 1}) == (False, ["off"])
    assert after(enabled=False) == (False, [])
    pipeline.switch(True)
    assert after(enabled=False, input={"n": 2}) == (True, ["on"])


def test_a_trigger_that_a_version_switches_off_starts_nothing_until_that_is_rolled_back(own):
    pipeline = Triggered(own, {"type": "event", "event": "rain"})
    publish(own, pipeline.id, {"type": "event", "event": "rain", "enabled": False})
    emit(own, "rain")
    ok(own.api.post(f"/templates/{pipeline.id}/rollback"))
    emit(own, "rain")
    assert pipeline.outcomes() == ["off", "started"]


def test_publishing_over_a_built_in_says_so_once_and_its_schedule_follows_the_file(own, tmp_path):
    file = tmp_path / "mine.json"
    schedule = {"type": "schedule", "cron": "15 5 * * *"}
    file.write_text(json.dumps({"id": "dep_audit", "triggers": [schedule], "steps": [put("a", 1)]}))
    assert "replaces the built-in" in own.cli("publish", str(file)).stderr
    template = ok(own.api.get("/templates/dep_audit"))
    assert (template["enabled"], template["builtIn"], switches(own, "dep_audit")) == (True, False, {"schedule": True})
    assert publish(own, "dep_audit", schedule | {"cron": "20 5 * * *"}) == []


def test_only_the_changed_triggers_of_a_built_in_lose_their_switches(own):
    for trigger in own.items("/triggers", templateId="pr_merged_cleanup"):
        ok(own.api.patch(f"/triggers/{trigger['id']}", json={"enabled": False}))
    triggers = {"type": "schedule", "every": "2h"}, {"type": "event", "event": "SpaceDeleted"}
    replaced, changed, stays = publish(own, "pr_merged_cleanup", *triggers)
    assert "replaces the built-in" in replaced and "SpaceDeleted" in stays and "stays off" in stays
    assert "'schedule'" in changed and "is now on" in changed
    assert switches(own, "pr_merged_cleanup") == {"schedule": True, "SpaceDeleted": False}


def test_a_built_ins_trigger_is_not_switched_off_without_a_word(own):
    (daily,) = own.items("/triggers", templateId="pr_digest", type="schedule")
    ok(own.api.patch(f"/triggers/{daily['id']}", json={"enabled": True}))
    warnings = publish(own, "pr_digest", {"type": "schedule", "every": "2d", "enabled": False})
    assert "is now off" in warnings[-1] and switches(own, "pr_digest") == {"schedule": False}


def test_a_built_in_that_is_published_unchanged_is_still_built_in(own):
    saved = ok(own.api.post("/templates?publish=true", content=own.api.get("/templates/pr_review/export").content))
    assert (saved["created"], saved["faults"], ok(own.api.get("/templates/pr_review"))["builtIn"]) == (False, [], True)


def test_the_file_can_switch_on_a_schedule_that_runs_for_each_repository(own):
    source = own.api.get("/templates/dep_audit/export").text.replace("7d, enabled: false", "7d")
    ok(own.api.post("/templates?publish=true", content=source))
    assert switches(own, "dep_audit")["schedule"]
