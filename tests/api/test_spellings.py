"""Requests and triggers that can fairly be written in two ways work in both."""

import json
import uuid

import httpx2
import pytest

from support.stack import ok
from support.steps import put, script


def test_an_empty_parameter_or_a_null_field_is_one_not_given(stack):
    template = stack.publish(put("a", 1))
    run = ok(stack.api.post(f"/templates/{template}/runs", json=dict.fromkeys(["input", "dryRun", "dedupeKey"])))
    assert [listed["id"] for listed in ok(stack.api.get(f"/runs?templateId={template}&status=&limit="))["items"]] == [
        run["id"]
    ]


@pytest.mark.parametrize("input", [5, [], ""])
def test_a_disabled_template_answers_409_even_to_an_input_that_is_no_map(stack, input):
    template = stack.publish(put("a", 1))

    def statuses():
        requests = ({"input": input, "dryRun": dry} for dry in (False, True))
        return {stack.api.post(f"/templates/{template}/runs", json=request).status_code for request in requests}

    assert statuses() == {422}
    ok(stack.api.patch(f"/templates/{template}", json={"enabled": False}))
    assert statuses() == {409}


def test_an_unknown_field_is_named_as_such(stack):
    assert (
        stack.api.post("/templates/any/runs", json={"inputs": {}}).json()["detail"]
        == "inputs: this request has no such field"
    )


@pytest.mark.parametrize(("main", "other"), [("file", "files"), ("pipeline", "note.txt")])
def test_the_parts_of_an_upload_may_have_other_names(stack, main, other):
    pipeline = {"id": f"parts-{uuid.uuid4().hex}", "files": ["note.txt"], "steps": [script("a", "cat note.txt")]}
    parts = [(main, ("p.json", json.dumps(pipeline))), (other, ("note.txt", "hello"))]
    assert ok(stack.api.post("/templates?publish=true", files=parts))["files"]
    assert stack.ended(stack.start(pipeline["id"]))["state"] == {"a": "hello"}


def test_an_event_triggers_input_may_name_the_payload(stack):
    event = f"Event{uuid.uuid4().hex}"
    trigger = {"type": "event", "event": event, "input": {"both": "{{ x }} {{ payload.x }}"}}
    stack.publish(put("a", "{{ both }}"), triggers=[trigger])
    [firing] = ok(stack.api.post("/events", json={"event": event, "payload": {"x": 1}}))["firings"]
    assert stack.ended({"id": firing["runId"]})["state"] == {"a": "1 1"}


def test_a_webhook_matches_a_header_in_any_letter_case(stack):
    trigger = {"type": "webhook", "auth": "none", "match": {"headers.X-Team": "Core"}}
    [hook] = stack.items("/triggers", templateId=stack.publish(put("a", 1), triggers=[trigger]))
    sent = (httpx2.post(hook["url"], headers={"x-TEAM": team}, trust_env=False) for team in ("Core", "core"))
    assert [answer.json()["outcome"] for answer in sent] == ["started", "filtered"]
