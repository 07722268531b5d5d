import json

import pytest

from stepwell.app import load_registry
from stepwell.bodies import basic
from stepwell.engine.compiled import lock
from stepwell.engine.definition import load_trigger
from stepwell.formats.registry import Registry, read_pipeline
from support.steps import put


@pytest.mark.parametrize(
    ("trigger", "fault"),
    [
        ({"type": "event", "event": "schedule"}, "is a type of trigger"),
        ({"type": "webhook", "secret": "pa$$ word"}, "not its value"),
        ({"type": "webhook", "secret": "HOOK", "auth": "none"}, "never checked"),
        ({"type": "webhook", "events": []}, "is empty"),
        ({"type": "schedule", "every": "500ms"}, "whole seconds"),
        ({"type": "webhook", "secret": "{{ secrets.HOOK }}"}, None),
    ],
)
def test_a_trigger_that_could_never_work_as_written_is_refused(trigger, fault):
    source = json.dumps({"id": "p", "triggers": [trigger], "steps": [put("a", 1)]}).encode()
    faults = read_pipeline(source, load_registry(())).faults
    assert [fault in found.message for found in faults] == ([True] if fault else [])


PIECE = {"type": "piece", "piece": "slack", "version": "0.1.0", "trigger": "new"}


def read(trigger, registry):
    return read_pipeline(json.dumps({"id": "p", "triggers": [trigger], "steps": [put("a", 1)]}).encode(), registry)


@pytest.mark.parametrize(
    ("trigger", "message"),
    [
        (PIECE, "`type` cannot be the text 'piece'."),
        ({"type": "webhook", "catch": {}}, "'catch' is not a key of a trigger."),
    ],
)
def test_what_a_feature_adds_to_triggers_is_unknown_without_it(trigger, message):
    assert read(trigger, load_registry()).faults == []
    assert [fault.message for fault in read(trigger, Registry(basic)).faults] == [message]


def test_a_stored_trigger_of_an_absent_kind_still_loads():
    stored = {"type": "absent", "enabled": False, "mailbox": "sales"}
    trigger = load_trigger(stored)
    assert (trigger.event_type, trigger.model_dump(exclude_defaults=True)) == ("absent", stored)


@pytest.mark.parametrize(
    "locked",
    [
        {"type": "manual", "match": {}, "cron": None},
        {"type": "schedule", "input": {}, "match": {}, "every": "1h", "props": {}},
        {"type": "webhook", "match": {"event": "a"}, "event": None, "auth": "none", "catch": {}},
        {"type": "piece", "match": {"a": 1}, "every": "1h", **PIECE},
    ],
)
def test_a_trigger_is_locked_with_the_keys_and_the_order_that_released_digests_have(locked):
    registry = load_registry()
    version = lock(read(dict(reversed(locked.items())), registry).require(), registry)
    assert json.dumps(version.definition["triggers"]) == json.dumps([locked])
