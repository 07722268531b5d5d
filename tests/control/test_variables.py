"""Variables and the pipeline's `env`, on the real stack."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from stepwell import Client, Refused
from support.stack import ok
from support.steps import each, gate, put, script, step
from support.waiting import wait_for
from support.workspaces import new_workspace, set_secret, signed_in_as


@pytest.fixture
def inside(stack):
    return new_workspace(stack)


def put_variable(inside, name, value, **params):
    return inside.api.put(f"/vars/{name}", json={"value": value}, params=params)


def values_in(inside):
    return {one["name"]: one["value"] for one in inside.items("/vars")}


def test_values_keep_their_type_and_their_workspace(stack, inside):
    values = {"BIG": 10**25, "EMPTY": "", "MAP": {"z": [1.5], "a": "\0é"}, "NULL": None, "TEXT": "{{ 1 + 1 }}"}
    with Client(inside.url, token=inside.token, workspace=inside.workspace) as client:
        for name, value in values.items():
            client.set_variable(name, value)
        assert client.variables() == values == inside.run(put("all", "{{ vars }}"))["state"]["all"]
        assert values_in(new_workspace(stack)) == {}
        client.delete_variable("BIG")
        with pytest.raises(Refused, match="Did you mean 'TEXT'"):
            client.delete_variable("TEXTS")
    entries = inside.items("/audit", subject="vars/BIG")
    assert [(one["action"], one["details"]) for one in entries] == [("delete_variable", {}), ("set_variable", {})]


def test_a_run_keeps_what_it_started_with_and_its_gate_shows_that(inside):
    ok(put_variable(inside, "STAGE", "prod"))
    ok(put_variable(inside, "UNREAD", 1))
    child = inside.publish(put("stage", "{{ vars.STAGE }}"))
    steps = gate(), script("said", "echo products {{ vars.STAGE }}"), put("sent", "{{ input.vars }}")
    call = step("call", "flow.callPipeline", {"templateId": child}, outputKey="child")
    run = inside.start(inside.publish(*steps, call), {"vars": {"STAGE": "the caller's"}})
    [waiting] = inside.gates(run)
    ok(put_variable(inside, "STAGE", "later"))
    assert ok(inside.api.get(f"/gates/{waiting['gateId']}"))["values"]["vars"] == {"STAGE": "prod"}
    ok(inside.decide(waiting))
    run = inside.ended(run)
    assert run["variables"] == {"STAGE": "prod"} and run["state"]["said"] == "products prod"
    assert (run["state"]["sent"], run["state"]["child"]) == ({"STAGE": "the caller's"}, {"stage": "later"})


def test_one_that_is_not_set_says_how_to_set_it_in_real_and_dry_runs(inside):
    ok(put_variable(inside, "SET", "yes"))
    child = inside.publish(script("inner", "echo {{ vars.SET }}"))
    call = step("call", "flow.callPipeline", {"templateId": child})
    pipeline = inside.publish(call, put("a", "{{ vars.HOST }}"), put("b", "{{ vars.LATER }}{{ vars.MAYBE | default }}"))
    run = inside.ended(inside.start(pipeline, {"vars": {"HOST": "the caller's"}}), "failed")
    remedy = "the variable HOST is not set. Set it with `stepwell vars set HOST VALUE`"
    assert remedy in run["error"] and run["error"].endswith("`--version published`")
    dry = inside.start(pipeline, dryRun=True)
    said = "".join(inside.logs({"id": one}) for one in {node["runId"] for node in inside.tree(dry)})
    assert dry["error"].endswith(remedy)
    assert "echo yes" in said and "variable LATER is not set" in said and "MAYBE" not in said

    for name in ("HOST", "LATER"):
        ok(put_variable(inside, name, "now"))
    plain = inside.ended(ok(inside.retry(run)), "failed")
    assert inside.ended(ok(inside.retry(plain, version="published")))["state"] == {"a": "now", "b": "now"}


def test_a_triggers_input_reads_them_whatever_is_sent(inside):
    made = {"where": "{{ vars.STAGE | upper }}"}
    triggers = [{"type": "event", "event": "ping", "input": made}, {"type": "webhook", "auth": "none", "input": made}]
    pipeline = inside.publish(put("got", "{{ where }}"), triggers=triggers)

    def emit():
        ok(inside.api.post("/events", json={"event": "ping", "payload": {"vars": {"STAGE": "the sender's"}}}))

    emit()
    wait_for(lambda: "stepwell vars set STAGE" in json.dumps(inside.items("/firings")))
    ok(put_variable(inside, "STAGE", "prod"))
    emit()
    [url] = [one["url"] for one in inside.items("/triggers", templateId=pipeline) if one["type"] == "webhook"]
    ok(inside.api.post(url, json={}))
    runs = wait_for(lambda: len(found := inside.items("/runs", templateId=pipeline)) == 2 and found)
    assert [inside.ended(run)["state"] for run in runs] == [{"got": "PROD"}] * 2


def test_env_reaches_every_script_with_its_secrets_masked(inside):
    set_secret(inside, "KEY", "k3y-of-the-Test")
    text = 'echo "$A $KEY ${#KEY}"'
    own = step("own", "pipeline.bashScript", {"script": text, "env": "{{ {'A': 'own'} }}"}, outputKey="own")
    env = {"A": "{{ step_id }}", "KEY": "{{ secrets.KEY }}"}
    run = inside.run(own, each("loop", [1], script("in", text)), finally_=[script("last", text)], env=env)
    assert run["state"] == {"own": "own *** 15", "loop": [{"in": "in *** 15"}], "last": "last *** 15"}


def test_a_case_from_a_run_has_its_variables_and_its_time(inside, tmp_path):
    ok(put_variable(inside, "STAGE", "prod"))
    steps = [put("said", "{{ vars.STAGE }}"), put("at", "{{ run.startedAt }}")]
    run = inside.run(*steps, id="timed")
    assert run["state"]["at"] == run["startedAt"]
    (file := tmp_path / "timed.yaml").write_text(json.dumps({"id": "timed", "steps": steps}))
    inside.cli("test", file, "--from-run", run["id"])
    assert "1 passed" in inside.cli("test", file).stdout


def test_an_editor_cannot_steer_what_runs_unconfined(inside):
    editor, operator = signed_in_as(inside, "eve"), signed_in_as(inside, "otto", "operator")
    assert put_variable(operator, "DIR", "a").status_code == 403
    ok(put_variable(editor, "DIR", "eve's"))
    assert values_in(operator) == {"DIR": "eve's"}
    assert editor.run(put("a", "{{ vars.DIR }}"))["state"] == {"a": "eve's"}

    owners = inside.publish(put("a", "{{ vars.DIR }}"))
    for request in ({}, {"dryRun": True}):
        refused = inside.api.post(f"/templates/{owners}/runs", json=request)
        assert refused.status_code == 403 and "DIR, which eve set" in refused.text
    ok(put_variable(signed_in_as(inside, "ada", "admin"), "DIR", "eve's"))
    assert ok(put_variable(editor, "DIR", "eve's"))["updatedBy"] == "ada"
    inside.ended(inside.start(owners))
    for refused in (put_variable(editor, "DIR", "other"), editor.api.delete("/vars/DIR")):
        assert refused.status_code == 403 and owners in refused.text and "trust allow --editor eve" in refused.text

    inside.publish(put("a", "{{ vars }}"))
    assert put_variable(editor, "FRESH", 1).status_code == 403
    ok(inside.api.post("/trust/allow", json={"editors": ["eve"]}))
    ok(put_variable(editor, "DIR", "trusted"))
    assert inside.ended(inside.start(owners))["state"] == {"a": "trusted"}


def test_of_changes_from_one_reading_only_one_is_taken(inside):
    read = ok(put_variable(inside, "N", 0, revision="new"))["revision"]
    assert put_variable(inside, "N", 1, revision="new").status_code == 409
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(lambda n: put_variable(inside, "N", n, revision=read).status_code, range(1, 5)))
    assert sorted(answers) == [200, 409, 409, 409] and values_in(inside) == {"N": answers.index(200) + 1}
    assert inside.api.delete("/vars/N", headers={"If-Match": f'"{read}"'}).status_code == 409


def test_names_and_sizes_are_limited(inside):
    ok(put_variable(inside, "Stage", 1))
    for name, value, cause in [("a-b", 1, "as in API_URL"), ("STAGE", 1, "only in case"), ("A", "x" * 33_000, "32 KB")]:
        assert cause in put_variable(inside, name, value).text
    assert inside.api.put("/vars/A", json={}).status_code == 422
    answers = [put_variable(inside, f"A{n}", "x" * 32_000) for n in range(9)]
    assert [one.status_code for one in answers] == [200] * 8 + [422] and "256 KB" in answers[-1].text
    ok(put_variable(inside, "A0", "y" * 32_000))
    assert inside.run(put("n", "{{ vars | length }}"))["state"] == {"n": 9}


def test_keys_are_refused_and_settings_can_leave_their_secrets(inside):
    token = "ghp_" + "a1B2c3D4" * 4
    for name, value in {"STAGE": "production", "API": "https://api.example", "PASSWORD": "sesame-open"}.items():
        set_secret(inside, name, value)
    for private in (token, {"a": f"Bearer {token}"}, "postgres://app:hunter@db/a", ["x sesame-open"]):
        refused = put_variable(inside, "A", private)
        assert refused.status_code == 422 and not any(part in refused.text for part in (token, "hunter", "sesame"))
    assert token not in put_variable(inside, token, 1).text + inside.api.delete(f"/vars/{token}").text
    plain = {
        "API": "https://api.example/v2",
        "COMMIT": "3f786850e387550fdab836ed7e6dc881de23001b",
        "LATER": "Zq7-later-9xK",
        "STAGE": "production",
        "TENANT": "123e4567-e89b-12d3-a456-426614174000",
    }
    for name, value in plain.items():
        ok(put_variable(inside, name, value))
    set_secret(inside, "TOKEN", plain["LATER"])
    assert values_in(inside) == plain | {"LATER": "***"} and ok(inside.api.get("/vars/LATER"))["value"] == "***"


def test_the_command_reads_stdin_and_points_a_setting_away_from_secrets(inside):
    inside.cli("vars", "set", "PIPED", input="\ufeff3.10\r\n")
    assert "no value for PIPED" in inside.cli("vars", "set", "PIPED", status=2).stderr
    assert values_in(inside) == {"PIPED": "3.10"}
    assert "stepwell vars set" in inside.cli("secrets", "set", "STAGE", input="prod").stderr
