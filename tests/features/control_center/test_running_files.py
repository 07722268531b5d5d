import json

from support.control_center import bash, end, file_of, node, router, start
from support.servers.model_server import ModelServer
from support.stack import ok
from support.workspaces import new_workspace, set_secret


def publish(stack, file):
    return ok(stack.api.post("/templates?publish=true", content=json.dumps(file)))["id"]


def test_a_rejection_that_says_not_approved_merges_nothing(stack, tmp_path):
    own = new_workspace(stack)
    set_secret(own, "GITHUB_TOKEN", "token-for-tests")
    file = file_of(
        start(),
        bash("plain", "env | grep -c GITHUB_; true", "go"),
        node("gate", "human.gate", "plain", agentId="ceo", prompt="Merge {{prNumber}}?", outputKey="decision"),
        router("route", "gate", switchKey="decision", cases=["approved"], default="rejected"),
        bash(
            "merge",
            f'echo "${{#GITHUB_TOKEN}}" > "{tmp_path}/merged-{{{{prNumber}}}}"',
            "route:approved",
            idempotent=False,
        ),
        bash("notify", 'echo "{{decision.reason}}"', "route:rejected"),
        end("merge", "notify"),
        inputs=[{"key": "prNumber", "type": "number", "required": True, "placeholder": "12"}],
    )
    (saved := tmp_path / "gate.json").write_text(json.dumps(file, indent=2))
    own.cli("publish", saved)
    for number, decision in ((1, "rejected"), (2, "approved")):
        run = own.start("imported", {"prNumber": number})
        ok(own.decide(own.gates(run)[0], decision, reason="not approved"))
        state = own.ended(run)["state"]
        assert (state["plain"], state.get("notify")) == ("0", "not approved" if number == 1 else None)
    assert {file.name: file.read_text() for file in tmp_path.glob("merged-*")} == {"merged-2": "15\n"}
    assert own.cli("export", "imported", "--format", "control-center").stdout == saved.read_text()


def test_an_older_file_runs_its_agents_posts_and_calls_a_child(stack, tmp_path):
    own = new_workspace(stack)
    publish(own, file_of(start(), bash("echo", 'echo "{{content}}"', "go"), template_id="child"))
    with ModelServer(["Done."]) as model:
        agent = model.agent(own)
        file = file_of(
            start(),
            node("room", "messaging.createChannel", "go", outputKey="channelId"),
            node(
                "each",
                "flow.forEach",
                "room",
                kind="forEach",
                agentId=agent,
                prompt="{# {{item.n}}",
                iterableKey="list",
            ),
            node("ask", "pipeline.promptAgent", "each", agentId=agent, prompt="Sum up {%", outputKey="content"),
            node("post", "messaging.postChannel", "ask", outputKey="postedChannelId"),
            node(
                "call",
                "flow.callPipeline",
                "post",
                templateId="child",
                inputKeys=["content", "absent"],
                outputKey="got",
            ),
            end("call"),
        )
        (saved := tmp_path / "old.json").write_text(json.dumps(file))
        run = json.loads(own.cli("run", saved, "--json", "--input", '{"list": [{"n": 1}, {"n": 2}]}').stdout)
        assert sorted(call.prompt for call in model.calls) == ["Sum up {%", "{# 1", "{# 2"]
    state = run["state"]
    assert (state["got"], state["postedChannelId"]) == ({"echo": "Done."}, state["channelId"])
    assert [message["content"] for message in own.items(f"/spaces/{state['channelId']}/messages")] == ["Done."]
