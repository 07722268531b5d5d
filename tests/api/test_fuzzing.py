"""schemathesis, over every operation in the schema: whatever is sent, the answer is never a 5xx."""

import json
import os
import re
from itertools import pairwise

import pytest
import requests
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode

from support.stack import ok
from support.steps import fail, gate, put
from support.workspaces import new_workspace

EXAMPLES = int(os.environ.get("STEPWELL_FUZZ_EXAMPLES", "8"))
SHARES = 2
# The first acts on the whole home, which other tests share. The others would have the server call a made-up host.
LEFT_OUT = re.compile(r"/api/key/rotate|/github\b|/pieces\b")


@pytest.fixture(scope="module")
def target(stack):
    """A workspace whose steps reach nothing outside it, and real ids, so that requests get past their 404s."""
    inside = new_workspace(stack)
    for template in inside.items("/templates"):
        ok(inside.api.patch(f"/templates/{template['id']}", json={"enabled": False}))
    triggers = [{"type": "manual"}, {"type": "webhook", "auth": "none"}]
    inside.publish(put("a", "{{ input }}"), id="quick", triggers=triggers)
    inside.publish(put("b", 2), id="quick", triggers=triggers)
    ok(inside.api.post("/templates", content=json.dumps({"id": "quick", "steps": [put("c", 3)]})))
    hook = next(trigger for trigger in inside.items("/triggers", templateId="quick") if trigger["type"] == "webhook")
    ok(inside.api.post(f"{stack.url}/webhooks/{hook['token']}", json={}))
    failed = inside.run(fail("a"), status="failed")
    waiting = inside.until(inside.begin(gate()), "suspended")
    known = {
        "templates": ["quick"],
        "runs": [failed["id"], waiting["id"]],
        "triggers": [hook["id"]],
        "webhooks": [hook["token"]],
        "deliveries": [inside.items("/deliveries")[0]["id"]],
        "tickets": [ok(inside.api.post("/tickets", json={"title": "one"}))["id"]],
        "nodes": [1],
        "gates": ["ask"],
        "versions": ["1", "latest"],
    }
    return inside, known


def aimed(case, inside, known, data):
    """Into the test's workspace, often at something that exists, with no waiting, and with no other host named."""
    parts = case.operation.path.split("/")
    for noun, part in pairwise(parts):
        if part == "{workspace}":
            case.path_parameters["workspace"] = inside.workspace
        elif part.startswith("{") and noun in known and data.draw(st.integers(0, 3)) < 3:
            case.path_parameters[part.strip("{}")] = data.draw(st.sampled_from(known[noun]))
    if isinstance(case.query, dict) and "wait" in case.query:
        case.query["wait"] = 0.01
    if isinstance(case.body, dict):
        case.body = {key: inside.url if "url" in key.lower() and value else value for key, value in case.body.items()}
    return case


def statuses_of(operation, session, inside, known):
    """Each with the request that got it."""
    answers = []

    @settings(
        max_examples=EXAMPLES,
        derandomize=True,
        database=None,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(st.one_of([operation.as_strategy(generation_mode=mode) for mode in GenerationMode]), st.data())
    def send(case, data):
        headers = {"Authorization": f"Bearer {inside.token}"}
        request = aimed(case, inside, known, data).as_transport_kwargs(inside.url, headers)
        # Only the status is read, so an event stream holds nothing up.
        with session.request(**request, stream=True, allow_redirects=False, timeout=60) as response:
            answers.append((response.status_code, f"{request['method']} {response.url} {case.body!r}"))

    send()
    return answers


@pytest.mark.timeout(900)
@pytest.mark.parametrize("share", range(SHARES))
def test_no_request_gets_a_server_error(stack, target, share):
    schema = schemathesis.openapi.from_dict(ok(stack.api.get(f"{stack.url}/openapi.json")))
    operations = [result.ok() for result in schema.get_all_operations()]
    with requests.Session() as session:
        session.trust_env = False
        mine = (operation for operation in operations[share::SHARES] if not LEFT_OUT.search(operation.path))
        answers = [answer for operation in mine for answer in statuses_of(operation, session, *target)]
    assert [answer for answer in answers if answer[0] >= 500] == [], stack.log_file.read_text()[-3000:]
    assert sum(status < 300 for status, _ in answers) > len(answers) / 10
