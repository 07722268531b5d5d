"""Retrying under a mended pipeline, on the real stack."""

import json
import socket

import pytest

from support.ledger import Ledger
from support.stack import ok
from support.steps import each, fail, gate, put, script, step

MENDED = {"version": "published"}


@pytest.fixture
def ledger(tmp_path):
    return Ledger(tmp_path)


def plan(stack, run, **request):
    return ok(stack.api.post(f"/runs/{run['id']}/retry/plan", json=request))


def actions(steps):
    return {one["stepId"]: one["action"] for one in steps}


def test_a_typo_in_a_loop_costs_no_effect_through_a_plain_and_two_mended_retries(stack, ledger):
    def steps(tell, last):
        pay = ledger.write("pay", "pay{{ item.n }}", "printf %070000d 1", idempotent=False)
        return put("orders", [{"n": n} for n in range(3)]), each("e", "{{ orders }}", pay, tell, concurrency=1), last

    first = stack.run(*steps(script("tell", "test {{ item.n }} != 1"), fail("z")), status="failed")
    name = first["templateId"]
    stack.publish(*steps(put("tell", "{{ pay | length }}"), fail("z")), id=name)
    assert "version 2" in plan(stack, first)["notes"][0]
    second = stack.ended(ok(stack.retry(first)), "failed")
    assert actions(plan(stack, second, **MENDED)["steps"]) == {"orders": "keep", "e": "resume", "z": "run"}
    third = stack.ended(ok(stack.retry(second, **MENDED)), "failed")
    stack.publish(*steps(put("tell", "{{ pay | length + item.n }}"), put("z", 1)), id=name)
    last = stack.ended(ok(stack.retry(third, **MENDED)))
    assert [item["tell"] for item in last["state"]["e"]] == [70000, 70001, 70002]
    assert (last["templateVersion"], ledger.lines) == (3, ["pay0", "pay1", "pay2"])


def test_a_step_that_began_and_failed_needs_force_or_its_name(stack, ledger):
    pay = ledger.write("pay", then=f"test -e {ledger.mended}", idempotent=False)
    first = stack.run(ledger.write("book", idempotent=False), pay, status="failed")
    ledger.mend()
    refused = stack.retry(first)
    assert (refused.status_code, plan(stack, first)["needsForce"]) == (409, ["pay"])
    assert "'pay'" in refused.text
    assert "no step 'pya'. Did you mean 'pay'" in stack.retry(first, allow=["pya"]).text
    misspelt = stack.api.post("/runs/retry", json={"filter": {"templateId": f"{first['templateId']}x"}})
    assert (misspelt.status_code, "Did you mean" in misspelt.text) == (404, True)
    assert stack.retry(first, allow=["pay"], from_="book").status_code == 409
    stack.ended(ok(stack.retry(first, allow=["pay"])))
    assert ledger.lines == ["book", "pay", "pay"]


def test_a_step_that_is_marked_as_not_idempotent_only_after_it_ran_needs_force_too(stack):
    run = stack.run(script("pay", "true"), fail("z"), status="failed")
    for text, wanted in (("true", []), ("echo other", ["pay"])):
        stack.publish(script("pay", text, idempotent=False), put("z", 1), id=run["templateId"])
        assert plan(stack, run, **MENDED)["needsForce"] == wanted


def test_a_step_that_failed_before_any_effect_needs_no_force(stack):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unused.getsockname()[1]}"
        risky = [
            step("a", "http.request", {"method": "POST", "url": url}),
            script("a", "echo {{ input.typo }}", idempotent=False),
            step("a", "http.request", {"method": "POST", "url": url, "json": "{{ input.typo }}"}),
        ]
        for run in [stack.begin(one) for one in risky]:
            assert plan(stack, stack.ended(run, "failed"))["refusal"] is None


def test_a_mended_retry_takes_todays_variables_and_defaults_and_a_plain_one_does_not(stack):
    ok(stack.api.put("/vars/MENDING_HOST", json={"value": "old"}))
    steps = put("a", 1), put("b", "{{ vars.MENDING_HOST }}"), script("c", "test {{ b }} = new")
    first = stack.run(*steps, status="failed")
    ok(stack.api.put("/vars/MENDING_HOST", json={"value": "new"}))
    second = stack.ended(ok(stack.retry(first)), "failed")
    inputs = [{"key": "size", "default": "big"}]
    stack.publish(*steps, put("d", "{{ size }}"), id=first["templateId"], inputs=inputs)
    assert actions(plan(stack, second, **MENDED)["steps"]) == {"a": "keep", "b": "run", "c": "run", "d": "run"}
    assert stack.ended(ok(stack.retry(second, **MENDED)))["state"] == {"a": 1, "b": "new", "c": "", "d": "big"}


def test_a_called_run_goes_on_under_its_own_mended_version_and_its_approval_is_asked_again(stack, ledger):
    def child_steps(text):
        return (
            ledger.write("think"),
            ledger.write("pay", idempotent=False),
            ledger.write("ship", then=text, idempotent=False),
        )

    child = stack.publish(*child_steps("false"))
    call = step("call", "flow.callPipeline", {"templateId": child})
    first = stack.run(call, status="failed")
    gated = stack.begin(gate(), call)
    ok(stack.decide(stack.gates(gated)[0]))
    stack.ended(gated, "failed")
    stack.publish(*child_steps("true"), id=child)
    shown = plan(stack, first, **MENDED)
    assert actions(shown["calls"][0]["steps"]) == {"think": "keep", "pay": "keep", "ship": "run"}
    assert (shown["needsForce"], stack.retry(first, **MENDED).status_code) == (["ship"], 409)
    stack.ended(ok(stack.retry(first, allow=["ship"], **MENDED)))
    assert ledger.lines == ["think", "pay", "ship"] * 2 + ["ship"]
    assert actions(plan(stack, gated, **MENDED)["steps"]) == {"ask": "run", "call": "run"}


def test_only_a_finally_that_may_have_undone_something_stands_in_the_way(stack, ledger):
    harmless = [put("note", 1), script("undo", "true", when="{{ false }}")]
    assert plan(stack, stack.run(fail("a"), finally_=harmless, status="failed"))["refusal"] is None
    run = stack.run(ledger.fails_until_mended("a"), finally_=[ledger.write("tidy", idempotent=False)], status="failed")
    assert "('tidy')" in stack.retry(run, force=True).text
    assert stack.retry(run, from_="tidy").status_code == 409
    ledger.mend()
    stack.ended(ok(stack.retry(run, allow=["tidy"])))


def test_a_file_is_resumed_with_its_mended_script_and_no_link_is_followed(stack, ledger, tmp_path):
    scripts, outside = tmp_path / "pipeline" / "scripts", tmp_path / "outside"
    scripts.mkdir(parents=True)
    outside.mkdir()
    (scripts / "one.sh").write_text(f"echo one >> {ledger.path}; echo made > made.txt; ln -s {outside} l$()ib")
    (scripts / "two.sh").write_text("exit 3")
    steps = [script("one", "bash scripts/one.sh"), script("two", "bash scripts/two.sh")]
    file = scripts.with_name("resumed.json")
    file.write_text(json.dumps({"id": "resumed", "files": ["**/*.sh"], "steps": steps}))
    failed = json.loads(stack.cli("run", str(file), "--json", status=1).stdout)
    (scripts / "two.sh").write_bytes(b"\xef\xbb\xbfset -e\r\n. lib/more.sh\r\n")
    scripts.with_name("lib").mkdir()
    (scripts.with_name("lib") / "more.sh").write_text("cat made.txt")
    done = stack.cli("run", str(file), "--resume", failed["id"], "--json")
    assert "run     two (uses lib/more.sh, which has changed)" in done.stderr
    assert json.loads(done.stdout)["state"]["two"] == "made"
    assert (ledger.lines, list(outside.iterdir())) == (["one"], [])
