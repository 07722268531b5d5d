import json
import threading
import time
from datetime import datetime
from types import SimpleNamespace

import pytest

from support.notifying import hurry, logged, settled, sql
from support.people import invite
from support.servers.mock_server import Reply
from support.servers.slack import buttons, within, words
from support.stack import ok
from support.steps import each, gate
from support.waiting import wait_for
from support.workspaces import new_workspace, set_secret


def set_up(team, slack):
    """Gives the workspace the app, with tokens and a channel of its own."""
    token, channel = slack.new_token("xapp"), slack.new_channel()
    set_secret(team, "SLACK_BOT_TOKEN", slack.new_token("xoxb"))
    set_secret(team, "SLACK_APP_TOKEN", token)

    def member(name, role="approver", **in_slack):
        invite(team, email := f"{name}@{team.workspace}.example.com", role)
        return slack.new_user(email.upper(), **in_slack)

    def ask(fields=None, **settings):
        earlier = len(slack.posted(channel, 0))
        run = team.begin(gate("ask", {"notify": [f"slack:{channel}"], **settings}, **fields or {}))
        logged(team, run, "was sent.")
        return run, slack.posted(channel)[earlier]

    return SimpleNamespace(token=token, channel=channel, socket=slack.connections(token)[0], member=member, ask=ask)


@pytest.fixture
def app(team, slack):
    return set_up(team, slack)


def shows(message, text):
    wait_for(lambda: text in words(message))
    return list(buttons(message))


def test_a_click_decides_as_the_person_and_the_message_says_so(team, slack, app):
    ann, bob, data = app.member("ann"), app.member("bob"), "<!channel> <@U1> *now* <http://a|b> :x: & \u202e"
    run, message = app.ask(prompt=f"Pay {data}?", show=[{"title": data, "json": {"eur": 10}}, {"text": ""}])
    before = json.loads(json.dumps(message))
    assert list(buttons(message)) == ["Approve", "Reject", "Open in Stepwell"]
    assert ["confirm" in button for button in buttons(message).values()] == [False, True, False]
    assert f"Pay {data[:-1]}\\u202e?" in words(message) and '"eur": 10' in words(message)
    assert {one["type"] for one in within(message["blocks"]) if "<!channel>" in str(one.get("text"))} == {"text"}
    assert "<" not in message["text"] and message["mrkdwn"] is False
    slack.click(app.socket, bob, message, "Open in Stepwell")
    slack.click(app.socket, ann, message, "Approve")
    assert team.ended(run)["state"]["ask"]["by"].startswith("ann@")
    assert shows(message, "Approved by Ann.") == ["Open in Stepwell"]
    lost = slack.click(app.socket, bob, before, "Reject")()
    assert lost.count("not recorded") == 1 and "Ann" in lost and "approved it in Slack" in lost
    [entry] = [one for one in team.items("/audit") if one["action"] == "decide_gate"]
    assert "ann@" in json.dumps(entry) and entry["details"]["via"] == "slack"


def test_whoever_may_not_decide_is_told_why_in_private(team, connected, slack, app):
    invite(new_workspace(connected), elsewhere := f"other@{team.workspace}.example.com")
    named = [f"{name}@{team.workspace}.example.com" for name in ("ann", "viewer", "unconfirmed", "guest")]
    ann = app.member("ann")
    refusals = {
        app.member("viewer", "viewer"): "may not decide gates",
        app.member("bob"): "may decide this gate, and you are bob@",
        app.member("unconfirmed", is_email_confirmed=False): "has not confirmed",
        app.member("guest", team_id="T0002"): "Only a member of the Slack workspace",
        slack.new_user(elsewhere): "has a role in this workspace",
        slack.new_user(None): "users:read.email",
    }
    run, message = app.ask(approvers=named)
    for user, cause in refusals.items():
        assert cause in slack.click(app.socket, user, message, "Approve")()
    assert "does not know this message" in slack.click(app.socket, ann, message | {"ts": "1.2"}, "Approve")()
    assert team.get(run)["status"] == "suspended"
    slack.click(app.socket, ann, message, "Reject")
    shows(message, "Rejected by Ann.")


def test_the_message_follows_a_quorum_and_every_ending(team, slack, app):
    ann = app.member("ann")
    run, message = app.ask(quorum=2, remindAfter="5m")
    assert "Approvals: 0 of 2" in words(message)
    slack.click(app.socket, ann, message, "Approve")
    assert "Approve" in shows(message, "Approvals: 1 of 2")
    assert "counts once" in slack.click(app.socket, ann, message, "Approve")()
    hurry(team, run)
    _, reminder = slack.posted(app.channel, 2)
    assert reminder["thread_ts"] == message["ts"] and "Approved so far by Ann" in words(reminder)
    ok(team.decide(team.gates(run)[0]))
    assert shows(message, "Approved by Ann, admin.") == ["Open in Stepwell"]
    run, message = app.ask()
    team.cancel(run)
    assert shows(message, "Cancelled.") == ["Open in Stepwell"]
    run, message = app.ask()
    sql(team, "UPDATE waits SET expires_at = 1 WHERE run_id = :run", run=run["id"])
    assert shows(message, "Expired") == ["Open in Stepwell"]


def test_what_is_not_shown_whole_cannot_be_approved_there(team, slack, app):
    ann, approve = app.member("ann"), buttons(app.ask(show=[{"text": "é" * 2000}] * 2)[1])["Approve"]
    for settings in (
        {"form": [{"key": "amount", "type": "number", "default": 1}]},
        {"prompt": "long " * 1000},
        {"show": [{"text": '"' * 2500}] * 4},
        {"show": [{"title": "a", "text": "b"}] * 30},
    ):
        run, message = app.ask(**settings)
        assert list(buttons(message)) == ["Reject", "Open in Stepwell"] and "on its page" in words(message)
        [waiting] = team.gates(run)
        assert buttons(message)["Open in Stepwell"]["url"] == waiting["url"]
        assert "on its page" in slack.click(app.socket, ann, message, approve | {"value": waiting["gateId"]})()
        assert team.get(run)["status"] == "suspended"


def test_a_click_counts_on_any_connection_also_after_reconnecting_and_new_secrets(team, connected, slack, app):
    ann, other = app.member("ann"), set_up(new_workspace(connected), slack)

    def approve_on(socket):
        run, message = app.ask()
        slack.click(socket, ann, message, "Approve")
        team.ended(run)

    def replaced(old):
        wait_for(lambda: old not in slack.sockets)
        return slack.connections(app.token)[0]

    approve_on(other.socket)
    app.socket.send(json.dumps({"type": "disconnect", "reason": "refresh_requested"}))
    approve_on(socket := replaced(app.socket))
    socket.close_socket()
    approve_on(replaced(socket))
    slack.bot_tokens.clear()
    set_secret(team, "SLACK_BOT_TOKEN", slack.new_token("xoxb"))
    set_secret(team, "SLACK_APP_TOKEN", token := slack.new_token("xapp"))
    slack.connections(app.token, 0)
    approve_on(slack.connections(token)[0])


def test_a_click_is_acknowledged_before_anything_is_looked_up(team, slack, app):
    _, message = app.ask()
    release = threading.Event()
    slack.faults["users.info", None] = lambda _: release.wait(60) and Reply("<html>", 503)
    try:
        reply = slack.click(app.socket, app.member("ann"), message, "Approve")
        release.set()
        assert "not recorded" in reply() and "HTTP 503" in reply()
    finally:
        slack.faults.clear()


def test_errors_are_in_the_log_and_a_rate_limit_is_waited_out(team, slack, app):
    logged(
        team,
        team.begin(gate("ask", {"notify": ["slack:#nowhere"]})),
        "was not sent: Slack answered chat.postMessage with channel_not_found",
    )
    asked = []

    def limited(_):
        asked.append(time.time())
        slack.faults.clear()
        return Reply({"ok": False, "error": "ratelimited"}, 429, {"Retry-After": 2})

    slack.faults["chat.postMessage", app.channel] = limited
    run, _ = app.ask()
    failed, sent = team.items(f"/runs/{run['id']}/logs")
    assert "ratelimited" in failed["text"] and datetime.fromisoformat(sent["at"]).timestamp() >= asked[0] + 2
    set_secret(team, "SLACK_APP_TOKEN", "xapp-revoked-0123456789")
    run, message = app.ask()
    assert list(buttons(message)) == ["Open in Stepwell"] and "SLACK_APP_TOKEN is of no use" in team.logs(run)
    [warning] = ok(team.api.post("/notifications/test", json={"to": f"slack:{app.channel}"}))["warnings"]
    assert "invalid_auth" in warning
    wait_for(lambda: f"Clicks in Slack do not reach the workspace {team.workspace}" in team.log_file.read_text())
    assert "xapp-" not in team.log_file.read_text()


def test_a_server_that_hangs_holds_up_no_other_workspace_and_a_loop_floods_no_channel(team, connected, slack, app):
    stuck, release, hung = new_workspace(connected), threading.Event(), threading.Event()
    theirs = set_up(stuck, slack)
    slack.faults["chat.postMessage", theirs.channel] = lambda _: hung.set() or (release.wait(60) and Reply("", 500))
    try:
        run = stuck.begin(
            each("all", list(range(40)), gate("ask", {"notify": [f"slack:{theirs.channel}"]}), concurrency=40)
        )
        assert hung.wait(60)
        app.ask()
        stuck.gates(run, 40)
        assert "Slack" not in stuck.logs(run)
    finally:
        slack.faults.clear()
        release.set()
    logged(stuck, run, "was sent", 40)
    settled(stuck, run)
    messages = slack.posted(theirs.channel)
    assert len(messages) <= 20 and "gates of" in words(messages[0])
