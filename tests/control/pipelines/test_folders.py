import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from stepwell import Client
from stepwell.cli import publishing
from stepwell.engine.errors import Refused
from support.flows import flow, piece, publish, webhook_url
from support.folders import actions, call, pipeline, send, write
from support.stack import ok
from support.steps import each, fail, gate, put, script, step
from support.waiting import wait_for
from support.workspaces import new_workspace, set_secret, signed_in_as

A, B = {"a.yaml": pipeline("a")}, {"sub/b.yaml": pipeline("b")}
AGENT = {"ana.agent.yaml": "model: anthropic:one"}
ASK = step("ask_ana", "conversation.promptAgent", {"agentId": "ana", "prompt": "Hello"})
HOOK = [{"type": "webhook", "auth": "none"}, {"type": "schedule", "every": "1h"}, {"type": "manual"}]
SEEDING = """
import sys
from stepwell.app import open_services
from stepwell.features.built_ins import service, tables
from stepwell.settings import Settings

def upgrade(connection):
    tables.save_edition(connection, sys.argv[1], "older")
    service.seed(connection, services, sys.argv[1])

services = open_services(Settings.from_environment())
services.database.write_now(upgrade)
"""


@pytest.fixture
def inside(stack):
    return new_workspace(stack)


def own(inside):
    return {one["id"]: one["version"] for one in inside.items("/templates") if not one["builtIn"]}


def variables(inside):
    return {one["name"]: one["value"] for one in inside.items("/vars")}


def warnings(answer):
    return "\n".join(f"{one['file']}: {one['message']}" for one in answer["warnings"])


def refusal(response, status):
    assert response.status_code == status, response.text
    return response.json()["detail"]


def test_one_refusal_leaves_everything_as_it_was_and_all_faults_are_told(inside):
    ci, good = signed_in_as(inside, "ci"), A | AGENT | {"vars.yaml": "X: 1"}
    said = refusal(send(ci, good | {"x.yaml": pipeline("x", step("s", "no.such")), "y.yaml": pipeline("a")}), 422)
    assert "x.yaml:" in said and "a.yaml and y.yaml both have the pipeline 'a'" in said
    # These are found only in the transaction, when the rest has been written.
    beyond = {"z.yaml": pipeline("z", passEnv=["HOME"]), "wide.agent.yaml": "sandbox: false"}
    said = refusal(send(ci, good | beyond), 422)
    assert "z.yaml" in said and "wide.agent.yaml" in said
    assert (own(inside), variables(inside), inside.api.get("/agents/ana").status_code) == ({}, {}, 404)
    assert inside.items("/audit", actor="ci") == []


def test_a_plan_shows_the_diff_changes_nothing_and_holds_only_while_the_workspace_does(inside):
    listing = {"a.yaml": pipeline("a", files=["run.sh"])}
    ok(send(inside, listing | B | AGENT | {"run.sh": "echo 1", "vars.yaml": "X: 1\nY: 2"}))
    files = listing | {"run.sh": "echo 2", "vars.yaml": "X: true", "ana.agent.yaml": "model: anthropic:two"}
    plan = ok(send(inside, files, "/publish/plan", prune=True))
    assert actions(plan) == {"X": "changed", "ana": "changed", "a": "changed", "b": "deleted", "Y": "deleted"}
    lines = "".join(change["diff"] for change in plan["changes"]).splitlines()
    assert {"-echo 1", "+echo 2", "+X: true", "-Y: 2", "+model: anthropic:two", '- "id": "b",'} <= set(lines)
    assert (own(inside), variables(inside)) == ({"a": 1, "b": 1}, {"X": 1, "Y": 2})
    inside.publish(put("by_hand", 1), id="a")
    assert "Plan again" in refusal(send(inside, files, prune=True, plan=plan["plan"]), 409)
    plan = ok(send(inside, files, "/publish/plan", prune=True))
    done = ok(send(inside, files, prune=True, plan=plan["plan"]))
    assert "replaces version 2 of 'a', by admin" in warnings(done)
    assert (actions(done), own(inside), variables(inside)) == (actions(plan), {"a": 3}, {"X": True})


def test_a_plan_shows_a_shared_file_once(inside):
    files = {f"{name}/p.yaml": pipeline(name, files=["../run.sh"]) for name in "ab"} | {"run.sh": "echo 1"}
    first, second = (change["diff"] for change in ok(send(inside, files, "/publish/plan"))["changes"])
    assert first.endswith("+echo 1\n") and second.endswith("The file run.sh of b@1 changes as that of a@1 does.\n")


def test_a_sender_that_cannot_see_modes_keeps_the_published_ones(inside):
    its = {"a.yaml": pipeline("a", files=["run"])}
    parts = [("files", ("a.yaml", its["a.yaml"])), ("files", ("run", "echo", "application/x-executable"))]
    ok(inside.api.post("/publish", files=parts))
    done = [actions(ok(send(inside, its | {"run": "echo"}, keepModes=keep)))["a"] for keep in (True, False)]
    assert done == ["unchanged", "changed"]


def test_what_is_named_and_missing_is_warned_of_until_it_is_there(inside):
    team = step("crew", "team.dispatch", {"teamId": "crew", "prompt": "Go"})
    files = {"a.yaml": pipeline("a", call("b"), ASK, team, put("x", "{{ secrets.KEY }}{{ vars.X }}"))}
    missing = ok(send(inside, files))["warnings"]
    named = {one["message"].split(" in ")[0].removeprefix("There is no "): bool(one["line"]) for one in missing}
    assert named.pop("variable 'X'") is False
    assert named == {"secret 'KEY'": False, "pipeline 'b'": True, "agent 'ana'": True, "team 'crew'": True}
    set_secret(inside, "KEY", "a long value")
    rest = B | {"crew.team.yaml": "members: [ana]", "ana.agent.yaml": "apiKeySecret: OTHER", "vars.yaml": "X: 1"}
    said = f"ana.agent.yaml: There is no secret 'OTHER' in the workspace '{inside.workspace}'."
    assert warnings(ok(send(inside, files | rest))) == said


def test_each_workspace_gets_its_own_variables(inside):
    files = {"vars.yaml": "X: 1\nY: 1", "vars.other.yaml": "Y: 3\nZ: 3"}
    assert f"no vars.{inside.workspace}.yaml, only one for other" in refusal(send(inside, files), 422)
    ok(send(inside, files, vars="other"))
    assert variables(inside) == {"X": 1, "Y": 3, "Z": 3}
    ok(send(inside, files | {f"vars.{inside.workspace}.yaml": "\ufeff# Nothing differs.\r\n"}, prune=True))
    assert variables(inside) == {"X": 1, "Y": 1}


def test_a_plan_hides_a_variable_that_has_become_a_secret(inside):
    ok(send(inside, {"vars.yaml": "X: correct-horse-battery"}))
    set_secret(inside, "PASSWORD", "correct-horse-battery")
    [change] = ok(send(inside, {"vars.yaml": "X: 1"}, "/publish/plan"))["changes"]
    assert "-X: '***'" in change["diff"]


def test_only_someone_more_trusted_changes_a_record_by_sending_it_again(inside):
    ci, files = signed_in_as(inside, "ci"), AGENT | {"vars.yaml": "X: 1"}
    done = [set(actions(ok(send(who, files))).values()) for who in (ci, ci, inside, inside, ci)]
    assert done == [{"added"}, {"unchanged"}, {"changed"}, {"unchanged"}, {"unchanged"}]


def test_a_deleted_built_in_is_not_seeded_again(inside):
    ok(inside.api.delete("/templates/pr_review"))
    done = inside.python(SEEDING, inside.workspace)
    assert done.returncode == 0, done.stderr
    assert ok(inside.api.get("/templates/pr_review"))["deletedAt"]
    ok(inside.api.post("/templates/pr_review/restore"))
    assert ok(inside.api.get("/templates/pr_review"))["builtIn"]


def test_pruning_removes_only_what_the_source_published_and_nobody_has_changed(inside):
    built_in = {"copy.yaml": inside.api.get("/templates/pr_review/export").content}
    more = {f"{name}.yaml": pipeline(name) for name in ("moved", "edited")}
    ok(send(inside, A | B | more | AGENT | built_in | {"bo.agent.yaml": "{}", "crew.team.yaml": "members: [ana]"}))
    taken = ok(send(inside, {"moved.yaml": more["moved.yaml"]}, source="https://ci:s3cr3t@example.com/other.git"))
    assert "came from ops, and will now belong to example.com/other" in warnings(taken)
    inside.publish(put("x", 1), id="edited")
    inside.publish(put("x", 1), id="by_hand")
    ok(inside.api.put("/agents/bo", json={"name": "Bo"}))
    assert actions(ok(send(inside, A))) == {"a": "unchanged"}
    pruned = {"b": "deleted", "ana": "deleted", "crew": "deleted", "edited": "kept", "bo": "kept"}
    assert actions(ok(send(signed_in_as(inside, "ci"), A, prune=True))) == {"a": "unchanged", **pruned}
    assert own(inside) == {"a": 1, "moved": 1, "edited": 2, "by_hand": 1}
    assert ok(inside.api.get("/templates/pr_review"))["deletedAt"] is None
    assert ok(inside.api.get("/templates/a"))["published"]["confined"] is False
    deletions = {one["subject"] for one in inside.items("/audit", actor="ci") if one["action"].startswith("delete")}
    assert deletions == {"templates/b", "agents/ana", "teams/crew"}


def test_pruning_refuses_an_empty_folder_an_emptied_file_and_what_is_still_named(inside):
    caller = {"a.yaml": pipeline("a", each("loop", "{{ vars.X }}", call("b"), ASK))}
    ok(send(inside, caller | B | AGENT | {"vars.yaml": "X: [1]"}))
    assert "no pipeline" in refusal(send(inside, {"README.md": "", "a.test.yaml": ""}, prune=True), 422)
    assert "needs a `source`" in refusal(send(inside, A, prune=True, source=None), 422)
    assert "held the pipeline 'b'" in refusal(send(inside, A | {"sub/b.yaml": ""}, prune=True), 422)
    said = refusal(send(inside, caller | {"new.yaml": pipeline("new")}, prune=True), 409)
    assert "pipeline 'b' is still called by 'a'" in said and "agent 'ana' is still used by 'a'" in said
    assert "variable 'X' is still used by 'a'" in said
    assert "still called by 'a'" in refusal(inside.api.delete("/templates/b"), 409)
    assert own(inside) == {"a": 1, "b": 1}
    assert actions(ok(send(inside, A, prune=True))) == {"a": "changed", **dict.fromkeys(("b", "ana", "X"), "deleted")}


def test_an_open_run_ends_although_its_pipeline_and_its_callees_are_pruned(inside):
    files = {"top.yaml": pipeline("top", gate(), call("mid"), {**ASK, "when": "{{ false }}"})}
    ok(send(inside, files | {"mid.yaml": pipeline("mid", call("b"))} | B | AGENT))
    [waiting] = inside.gates(run := inside.start("top"))
    done = actions(ok(send(inside, A, prune=True)))
    assert done == {"a": "added", "ana": "kept", **dict.fromkeys(("top", "mid", "b"), "deleted")}
    ok(inside.decide(waiting))
    assert inside.ended(run)["state"]["mid"] == {"b": {"done": "b"}}
    assert actions(ok(send(inside, A, prune=True)))["ana"] == "deleted"
    assert "'b' was deleted" in inside.run(call("b"), status="failed")["error"]


def test_a_deleted_pipeline_stops_stays_readable_and_comes_back_at_its_address(inside):
    files = {"a.yaml": pipeline("a", fail("oops"), triggers=HOOK)}
    ok(send(inside, files, commit="abc123"))
    before = {one["type"]: one for one in inside.items("/triggers", templateId="a")}
    ok(inside.api.patch(f"/triggers/{before['manual']['id']}", json={"enabled": False}))
    ok(inside.api.post("/templates", content=pipeline("a")))

    def deliver():
        return inside.api.post(before["webhook"]["url"], json={})

    run = inside.ended({"id": ok(deliver())["runId"]}, "failed")
    ok(inside.api.delete("/templates/a"))
    assert (deliver().status_code, own(inside), inside.items("/triggers", templateId="a")) == (404, {}, [])
    for method, path in (("POST", "/runs"), ("POST", "/publish"), ("POST", "/rollback"), ("DELETE", "")):
        assert "was deleted" in refusal(inside.api.request(method, f"/templates/a{path}"), 404)
    assert "was deleted" in refusal(inside.api.post("/templates", content=pipeline("a")), 404)
    assert [one["id"] for one in inside.items("/templates", deleted=True)] == ["a"]
    assert [one["commit"] for one in inside.items("/templates/a/versions")] == [None, "abc123"]
    assert inside.api.get("/templates/a/export").text == files["a.yaml"]
    assert inside.ended(ok(inside.retry(run)), "failed")["error"] == run["error"]

    assert actions(ok(send(inside, files))) == {"a": "restored"}
    after = {one["type"]: one for one in inside.items("/triggers", templateId="a")}
    assert deliver().is_success and after["schedule"]["nextFirings"] and not after["manual"]["enabled"]
    assert after["webhook"]["id"] == before["webhook"]["id"]
    assert "not deleted" in refusal(inside.api.post("/templates/a/restore"), 409)


def test_a_template_that_was_never_published_is_removed_and_a_called_one_needs_force(inside):
    ok(inside.api.post("/templates", content=pipeline("draft")))
    ok(send(inside, {"a.yaml": pipeline("a", call("b"))} | B))
    ok(inside.api.delete("/templates/draft"))
    ok(inside.api.delete("/templates/b?force=true"))
    assert (own(inside), [one["id"] for one in inside.items("/templates", deleted=True)]) == ({"a": 1}, ["b"])


def test_a_flow_in_a_subfolder_is_found_and_its_call_counts(inside):
    caller = json.dumps(flow(piece("c", "subflows", "callFlow", {"flowId": "b", "waitForResponse": True})))
    ok(send(inside, {"flows/caller.json": caller} | B))
    assert "'b' is still called" in refusal(send(inside, {"flows/caller.json": caller}, prune=True), 409)


def test_a_webhook_that_waits_for_its_run_is_answered_after_the_deletion(inside):
    reply = piece("r", "webhook", "return_response", {"responseType": "json", "fields": {"body": {"late": True}}})
    name = publish(inside, flow(piece("ask", "approval", "wait_for_approval"), reply))
    with ThreadPoolExecutor() as threads:
        answer = threads.submit(inside.api.post, f"{webhook_url(inside, name)}/sync", json={})
        [waiting] = inside.gates(wait_for(lambda: inside.items("/runs"))[0])
        ok(inside.api.delete(f"/templates/{name}"))
        ok(inside.decide(waiting))
        assert ok(answer.result()) == {"late": True}


def test_deleting_drops_the_slots_that_a_backfill_has_not_started(inside):
    inside.publish(gate(), id="a", triggers=[{"type": "schedule", "cron": "0 6 * * *"}])
    ok(inside.api.post("/backfills/a", json={"from": "2024-01-01", "to": "2024-01-05", "parallel": 1}))
    wait_for(lambda: inside.items("/runs"))
    ok(inside.api.delete("/templates/a"))
    assert inside.items("/firings", templateId="a")[0]["reason"].endswith("were waiting: 4.")


def test_of_several_publishes_at_once_one_wins_whole(inside):
    def deploy(number):
        files = {f"{name}.yaml": pipeline(name, put("n", number)) for name in ("x", "y", f"only{number}")}
        return ok(send(inside, files, prune=True, commit=str(number)))

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(deploy, range(4)))
    [winner] = {one["origin"]["commit"] for one in inside.items("/templates") if one["origin"]}
    assert own(inside) == {"x": 4, "y": 4, f"only{winner}": 1}


@pytest.mark.parametrize(
    ("files", "options", "cause"),
    [
        ({"../a.yaml": ""}, {}, "cannot be a file's name"),
        (A, {"paths": ["/etc"]}, "not among the files"),
        (A, {"source": " "}, "options.source"),
        (A, {"stored": {"x": {"sha256": "0" * 64}}}, "not stored"),
        ({"a.yaml": pipeline("a", files=["../x"])}, {}, "outside the repository"),
    ],
)
def test_a_bad_request_is_refused_with_its_cause(stack, files, options, cause):
    assert cause in refusal(send(stack, files, **options), 422)


def test_files_that_do_not_fit_into_one_request_go_ahead_of_it(inside, tmp_path, monkeypatch):
    monkeypatch.setattr(publishing, "REQUEST_BYTES", 20_000)
    for name in "abc":
        its = pipeline(name, script("out", f"./lib/{name}.sh"), files=[f"../lib/{name}.sh"])
        write(tmp_path, {f"p/{name}.yaml": its, f"lib/{name}.sh": f"#!/bin/sh\necho {name} #{'x' * 9000}"})
        (tmp_path / f"lib/{name}.sh").chmod(0o755)
    with Client(inside.url, token=inside.token, workspace=inside.workspace) as client:
        assert client.publish_folder(tmp_path)["source"] == str(tmp_path)
        assert [client.run(name)["state"] for name in "ac"] == [{"out": "a"}, {"out": "c"}]
        client.delete_template("a")
        with pytest.raises(Refused, match="was deleted"):
            client.run("a")
        client.restore_template("a")
    assert [one["action"] for one in inside.items("/audit")].count("save_unlisted") == 2
    assert own(inside) == dict.fromkeys("abc", 1)


def test_the_command_names_files_as_they_were_typed_and_prints_only_json(inside, tmp_path):
    write(tmp_path, A | {"sub/b.yaml": pipeline("b", step("s", "no.such"))})
    refused = inside.cli("publish", tmp_path, "--json", status=2)
    assert [fault["file"] for fault in json.loads(refused.stdout)["faults"]] == [str(tmp_path / "sub/b.yaml")]
    assert "is a file" in inside.cli("publish", tmp_path / "a.yaml", "--prune", status=2).stderr
    done = json.loads(inside.cli("publish", write(tmp_path, B), "--json").stdout)
    assert [(one["id"], one["file"]) for one in done["items"]][1] == ("b", str(tmp_path / "sub/b.yaml"))
