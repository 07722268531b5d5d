from support.agents import space
from support.servers.mock_server import MockServer, Reply
from support.stack import ok
from support.steps import gate, step
from support.waiting import wait_for


def test_posts_and_waiting_gates_reach_slack_once_as_plain_text(own):
    replies = iter([Reply("ok"), Reply("rate_limited", 429, {"Retry-After": 1})])
    with MockServer(lambda _: next(replies, Reply("ok"))) as slack:
        ok(own.api.put("/secrets/SLACK_WEBHOOK_URL", json={"value": f"{slack.url}/services/T0/B0/key"}))
        post = step("post", "messaging.postSpace", {"content": "<!channel> R&D", "slack": True})
        gates = [gate(name, {"prompt": f"<@U1> {name}?"}) for name in ("first", "second")]
        run = own.begin(space(), post, *gates)
        for count in (3, 4):
            wait_for(lambda count=count: len(slack.requests) == count)
            ok(own.decide(own.gates(run)[0]))
        state = own.ended(run)["state"]
    posted, refused, first, second = (request.json["text"] for request in slack.requests)
    assert posted == "&lt;!channel&gt; R&amp;D"
    assert refused == first and "&lt;@U1&gt; first?" in first and run["id"] in first
    assert "second?" in second
    assert [one["content"] for one in own.items(f"/spaces/{state['posted_space_id']}/messages")] == ["<!channel> R&D"]
