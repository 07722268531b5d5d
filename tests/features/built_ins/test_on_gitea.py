"""The built-in pipelines for pull requests, on a real Gitea."""

import asyncio

from stepwell.features.forges import merging
from stepwell.features.forges.client import GitHubClient
from stepwell.features.forges.models import Repository
from support.forge_fixtures import WEBHOOK_SECRET, quiet
from support.stack import ok
from support.waiting import wait_for


def test_the_gate_asks_only_about_what_can_be_merged(gitea_team, gitea):
    team, pull = gitea_team, gitea.open_pull(title="WIP: Subtract")
    team.model.script, sha = ["It is safe."], pull["head"]["sha"]
    gitea.call("POST", f"/statuses/{sha}", context="lint", state="failure")
    said = team.run("pre_merge_gate", pull)["state"]["not_ready"]
    assert (said, team.model.calls) == ("Nobody was asked to merge #1: it is a draft; the check lint failed.", [])

    gitea.call("PATCH", "/pulls/1", title="Subtract")
    gitea.call("POST", f"/statuses/{sha}", context="tests", state="pending")
    run = team.begin("pre_merge_gate", pull, ignored_checks=["lint"])
    wait_for(lambda: ok(team.api.get(f"/runs/{run['id']}"))["steps"].get("look", {}).get("status") == "suspended", 30)
    assert team.model.calls == []
    gitea.call("POST", f"/statuses/{sha}", context="tests", state="success")
    (gate,) = wait_for(lambda: team.stack.items("/gates"), 30)
    assert "Its checks have passed: tests." in gate["prompt"]
    ok(team.stack.decide(gate))
    assert team.stack.ended(run)["state"]["merge_result"]["headSha"] == sha
    assert gitea.call("GET", "/pulls/1")["merged"]


def test_a_conflict_blocks(gitea, monkeypatch):
    monkeypatch.setattr(merging, "_GITEA_PAUSES", (0.1,))
    gitea.push("mine", {"app.py": "mine\n"})
    gitea.push("main", {"app.py": "theirs\n"})
    sha = gitea.call("POST", "/pulls", head="mine", base="main", title="Mine")["head"]["sha"]
    client = GitHubClient(Repository(gitea.name, gitea.api_url, gitea.clone_url, token=gitea.token))
    assert asyncio.run(merging.readiness(client, 1, sha, (), ()))["reasons"] == ["it has conflicts with main"]


def test_triage_replaces_its_own_label_and_no_other(gitea_team, gitea):
    team, pull = gitea_team, gitea.open_pull()
    theirs = [gitea.call("POST", "/labels", name=name, color="#ededed")["id"] for name in ("docs", "triage:docs")]
    gitea.call("POST", "/issues/1/labels", labels=theirs)
    team.model.script = lambda asked: "security" if "Classify" in asked.prompt else "Fine."
    team.run("pr_triage", pull)
    assert sorted(label["name"] for label in gitea.call("GET", "/pulls/1")["labels"]) == ["docs", "triage:security"]


def test_a_pull_request_starts_them_and_a_push_withdraws_the_gates_question(gitea_team, gitea):
    team = gitea_team
    team.model.script = lambda asked: "standard" if "Classify" in asked.prompt else "Fine."
    quiet(team)
    team.switch("pr_triage")
    team.switch("pre_merge_gate")
    gitea.add_webhook(team.webhook_url, WEBHOOK_SECRET)

    def asks_only_about(sha):
        wait_for(lambda: [sha in gate["prompt"] for gate in team.stack.items("/gates")] == [True], 60)

    pull = gitea.open_pull()
    asks_only_about(pull["head"]["sha"])
    asks_only_about(gitea.push(pull["head"]["ref"], {"more.py": "y = 2\n"}))
    assert team.started("pr_triage")[0]["state"]["pr_labels"] == ["triage:standard"]
    assert team.stack.items("/runs", templateId="pr_review") == []
