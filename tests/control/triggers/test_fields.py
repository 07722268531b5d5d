import json

import pytest

from stepwell.app import load_registry
from stepwell.formats.reading import read_pipeline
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
