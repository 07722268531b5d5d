"""An editor neither widens an agent nor borrows the reach of the owner's, and the owner's steps lend none."""

import pytest

from support.servers.mock_server import MockServer, Reply
from support.servers.model_server import ModelServer, ask
from support.stack import ok
from support.steps import step
from support.workspaces import new_workspace, run_quoted, signed_in_as

WIDENED = [
    {"sandbox": False},
    {"writablePaths": ["/srv"]},
    {"allowHosts": ["example.com"]},
    {"webTools": True},
    {"command": ["true"], "secretEnv": {"KEY": "A_KEY"}},
    {"mcpServers": {"tools": {"command": ["true"], "allowHosts": ["example.com"]}}},
    {"mcpServers": {"tools": {"command": ["true"], "secretEnv": {"KEY": "A_KEY"}}}},
]


@pytest.fixture
def owner(stack):
    return new_workspace(stack)


@pytest.fixture
def ana(owner):
    return signed_in_as(owner, "ana")


@pytest.fixture
def model():
    with ModelServer(lambda asked: "Done.") as server:
        yield server


def test_only_the_owner_widens_an_agent_or_changes_one_that_is_widened(owner, ana):
    admin = signed_in_as(owner, "root", "admin")
    for fields in WIDENED:
        refused = ana.api.put("/agents/hers", json=fields)
        assert refused.status_code == admin.api.put("/agents/hers", json=fields).status_code == 403
        ok(owner.api.put("/agents/wide", json=fields))
        assert ana.api.put("/agents/wide", json={}).status_code == ana.api.delete("/agents/wide").status_code == 403
    ok(ana.api.put("/agents/hers", json={"allowHosts": [], "sandbox": True}))
    run_quoted(owner, refused.json()["detail"])
    ok(ana.api.put("/agents/wide", json=WIDENED[0]))


def test_an_editors_pipeline_does_not_get_out_through_the_owners_agent(owner, ana, model, tmp_path):
    free, writer = model.agent(owner, sandbox=False), model.agent(owner, writablePaths=[str(tmp_path)])
    assert "has `sandbox: false`" in ana.run(ask("work", free), status="failed")["error"]
    error = ana.run(ask("work", writer), status="failed")["error"]
    assert model.calls == []
    run_quoted(owner, error)
    ana.run(ask("work", writer))
    owner.run(ask("work", free))


def test_what_a_trusted_editor_widened_stops_with_the_trust(owner, ana, model):
    ok(owner.api.post("/trust/allow", json={"editors": ["ana"]}))
    name = owner.publish(ask("work", model.agent(ana, sandbox=False)))
    owner.ended(owner.start(name))
    ok(owner.api.post("/trust/withdraw", json={"editors": ["ana"]}))
    run_quoted(owner, owner.ended(owner.start(name), "failed")["error"])
    owner.ended(owner.start(name))


def test_an_editors_agent_does_not_reach_temporal_from_the_owners_pipeline(owner, ana, model):
    url = owner.addresses["temporalUiUrl"]
    for fields in ({"baseUrl": url}, {"mcpServers": {"tools": {"url": url}}}):
        failed = owner.run(ask("work", model.agent(ana, **fields)), status="failed")
        assert "a step by ana may not reach port" in failed["error"]


@pytest.mark.parametrize("name", ["anthropic:stand-in", "openai-chat:stand-in", "google:stand-in"])
def test_a_models_server_cannot_redirect_a_call_to_an_address_that_was_never_checked(owner, ana, model, name):
    with MockServer() as target, MockServer(Reply(b"", 307, {"Location": target.url})) as hop:
        owner.run(ask("work", model.agent(ana, model=name, baseUrl=hop.url)), status="failed")
    assert hop.requests and target.requests == []


def test_an_editors_team_does_not_get_out_through_the_owners_agent(owner, ana, model):
    free = model.agent(owner, sandbox=False)
    for name, writer, member in (("hers", ana, free), ("mixed", owner, model.agent(ana))):
        ok(writer.api.put(f"/teams/{name}", json={"members": list(dict.fromkeys((free, member)))}))
        team = step("work", "team.dispatch", {"teamId": name, "prompt": "Go."})
        assert "has `sandbox: false`" in owner.run(team, status="failed")["error"]


def test_a_plan_is_its_proposers_whoever_approves_it(owner, ana, model):
    free, approver = model.agent(owner, sandbox=False), signed_in_as(owner, "bo", "approver")
    plan = {
        "goal": "A goal",
        "roles": [{"roleKey": "one", "existingAgentId": free}],
        "subTickets": [{"key": "a", "title": "A", "description": "Do it.", "roleKey": "one"}],
        "synthesis": {"roleKey": "one", "prompt": "Sum up."},
    }

    def run_of(proposer, approving):
        proposed = ok(proposer.api.post("/plans", json={"plan": plan}))
        return {"id": ok(approving.api.post(f"/plans/{proposed['id']}/approve", json={}))["runId"]}

    assert "has `sandbox: false`" in owner.ended(run_of(ana, owner), "failed")["error"]
    assert not owner.ended(run_of(owner, approver))["confined"]
