import json
import re
import signal
import sys

import pytest

from stepwell import Client
from stepwell.features.notifications import feature
from stepwell.settings import Settings
from support.notifying import hurry, logged, settled, sql
from support.people import invite, person
from support.servers.mock_server import MockServer
from support.stack import ok
from support.steps import each, gate, put
from support.waiting import wait_for
from support.workspaces import new_workspace, set_secret, signed_in_as


def address(team, name):
    return f"{name}@{team.workspace}.example.com"


def about_gates(mailpit, to, count=0):
    """Waits for so many. An invitation is a mail too."""

    def found():
        return [mail for mail in mailpit.mails(to) if mail["Subject"].startswith(("To decide", "Reminder"))]

    wait_for(lambda: len(found()) >= count)
    return found()


def test_a_mail_has_the_question_what_is_shown_and_a_link_that_is_no_credential(team, mailpit):
    ann, key = address(team, "ann"), "key-8f14e45fceea167a5a36"
    invite(team, ann, groups=["finance"])
    set_secret(team, "KEY", key)
    show = [
        {"title": "Lines", "table": [{"sku": "A-1", "eur": 2000}]},
        {"diff": "-old\n+{{ note }}"},
        {"text": "x" * 5000},
    ]
    settings = {
        "prompt": "Refund {{ item }}?\r\nBcc: eve@example.com",
        "show": show,
        "notify": [ann.upper(), "group:Finance"],
    }
    run = team.begin(each("all", ["order 7"], gate("ask", settings)), input={"note": f"new {key}"})
    [mail], [waiting] = about_gates(mailpit, ann, 1), team.gates(run)
    settled(team, run)
    assert len(about_gates(mailpit, ann)) == 1
    assert (mail["Subject"], mail["HTML"]) == ("To decide: Refund order 7? Bcc: eve@example.com (order 7)", "")
    assert [one["Address"] for one in mail["To"] + mail["Cc"] + mail["Bcc"]] == [ann]
    for part in (
        "| Refund order 7?\n",
        "Item: order 7",
        "Lines:\n| sku: A-1\n| eur: 2000",
        "| -old\n| +new ***",
        "has 5,000",
    ):
        assert part in mail["Text"]
    link = f"http://127.0.0.1:9/public/w/{team.workspace}/approvals/{run['id']}/{waiting['gateId']}"
    assert re.findall(r"http\S+", mail["Text"]) == [link]
    [line] = team.items(f"/runs/{run['id']}/logs")
    assert (line["stepId"], line["text"]) == ("ask", f"The mail to {ann} was sent.\n")


def test_each_round_is_mailed_with_its_number(team, mailpit):
    invite(team, ann := address(team, "ann"))
    run = team.begin(gate("ask", {"notify": [ann]}, repeat={"until": "{{ ask.decision != 'returned' }}", "max": 3}))
    about_gates(mailpit, ann, 1)
    ok(team.decide(team.gates(run)[0], "returned", reason="Again"))
    assert [re.search("Round .*", mail["Text"])[0] for mail in about_gates(mailpit, ann, 2)] == [
        "Round 1 of 3",
        "Round 2 of 3",
    ]


def test_reminders_go_to_those_who_have_not_voted_until_the_gate_closes(team, mailpit):
    ann, bob, cy = (address(team, name) for name in ("ann", "bob", "cy"))
    voter = person(team, ann, groups=["ops"])
    invite(team, bob, groups=["ops"])
    run = team.begin(gate("ask", {"notify": ["group:ops"], "remindAfter": "1h", "quorum": 2}))
    logged(team, run, "was sent.", 2)
    [waiting] = team.gates(run)
    assert voter.decide(waiting).status_code == 202
    invite(team, cy, groups=["ops"])
    for _ in range(2):
        hurry(team, run)
        settled(team, run)
    ok(team.decide(waiting))
    hurry(team, run)
    settled(team, run)
    subjects = [[mail["Subject"].partition(":")[0] for mail in about_gates(mailpit, to)] for to in (ann, bob, cy)]
    assert subjects == [["To decide"], ["To decide", "Reminder", "Reminder"], ["To decide", "Reminder"]]
    assert "Approvals: 1 of 2" in about_gates(mailpit, bob)[-1]["Text"]


def test_reminders_have_a_least_interval(team):
    too_often = {"id": "a", "steps": [gate("ask", {"notify": ["group:a"], "remindAfter": "10s"})]}
    assert "at least 5m" in team.api.post("/templates?publish=true", content=json.dumps(too_often)).text
    steps = put("pause", "1s"), gate("ask", {"notify": ["group:a"], "remindAfter": "{{ pause }}"})
    assert "at least 5m" in team.run(*steps, status="failed")["error"]


def test_whoever_cannot_be_reached_is_named_at_publishing_and_in_the_log(team, connected, mailpit):
    invite(new_workspace(connected), other := address(team, "other"), groups=["ops"])
    causes = {
        other: "nobody with that address has a role in this workspace",
        "group:ops": "the group has nobody",
        "slack:#ops": "the secret SLACK_BOT_TOKEN is not set",
    }
    pipeline = {"id": "lost", "steps": [gate("ask", {"notify": list(causes), "remindAfter": "5m"})]}
    faults = ok(team.api.post("/templates?publish=true", content=json.dumps(pipeline)))["faults"]
    assert [fault["severity"] for fault in faults] == ["warning"] * 3
    run = team.start("lost")
    for fault, (entry, cause) in zip(faults, causes.items(), strict=True):
        assert entry in fault["message"] and cause in fault["message"]
        logged(team, run, cause)
    assert about_gates(mailpit, other) == []


def test_a_passing_smtp_error_is_tried_again_and_a_lasting_one_is_not(team, mailpit):
    invite(team, ann := address(team, "ann"))
    ask = team.publish(gate("ask", {"notify": [ann]}))
    try:
        mailpit.refuse(550)
        logged(team, refused := team.start(ask), "was not sent: the mail server")
        mailpit.refuse(451)
        logged(team, closed := team.start(ask), "will be tried again")
        team.cancel(closed)
        logged(team, delayed := team.start(ask), "answered 451")
    finally:
        mailpit.refuse()
    assert logged(team, delayed, "was sent.").count("451") == 1
    team.ended(team.start(ask, dryRun=True), None)
    for run in (refused, closed):
        settled(team, run)
    assert [delayed["id"] in mail["Text"] for mail in about_gates(mailpit, ann)] == [True]
    assert "answered 550" in team.logs(refused)


def test_someone_who_is_removed_meanwhile_is_not_mailed(team, mailpit):
    invite(team, ann := address(team, "ann"))
    try:
        mailpit.refuse(451)
        logged(team, run := team.begin(gate("ask", {"notify": [ann]})), "will be tried again")
        ok(team.api.delete(f"/people/{ann}"))
        logged(team, run, "they no longer have a role")
    finally:
        mailpit.refuse()
    settled(team, run)
    assert about_gates(mailpit, ann) == []


@pytest.mark.parametrize(
    ("given", "verdicts"),
    [
        ({}, ["note", "note"]),
        ({"mail_url": "smtp://127.0.0.1"}, ["problem", "note"]),
        ({"mail_url": "mailto://127.0.0.1?from=a@example.com", "public_url": "http://127.0.0.1:9"}, ["ok", "ok"]),
    ],
)
def test_the_doctor_looks_at_mail_and_links(given, verdicts):
    assert [verdict for _, verdict, _ in feature.checks(Settings(None, "", **given))] == verdicts


def test_a_loop_of_gates_floods_no_inbox_and_holds_up_no_other_pipeline(team, mailpit):
    invite(team, ann := address(team, "ann"))
    ask = gate("ask", {"notify": [ann]})
    one = team.publish(ask)
    for count in range(1, 6):
        logged(team, team.start(one), "was sent.")
        assert len(about_gates(mailpit, ann)) == count
    held = [team.start(one) for _ in range(12)]
    for run in held:
        logged(team, run, "since this pipeline has sent 5 there within 10 minutes")
    logged(team, team.begin(ask), "was sent.")
    ok(team.decide(team.gates(held[0])[0]))
    passing = "UPDATE notifications SET sent_at = sent_at - 600, due_at = due_at - 600 WHERE workspace_id = :name"
    sql(team, passing, name=team.workspace)
    logged(team, held[-1], "was sent in a list of 11 gates.")
    *_, listed = mails = about_gates(mailpit, ann)
    assert (len(mails), listed["Text"].count("/approvals/")) == (7, 10)
    assert listed["Subject"].startswith("To decide: 11 gates") and "1 more" in listed["Text"]


def test_a_test_mail_says_what_is_wrong_and_only_the_owner_may_mail_strangers(team, mailpit):
    stranger = address(team, "stranger")
    assert (
        "nobody with that address"
        in signed_in_as(team, "boss", "admin").api.post("/notifications/test", json={"to": stranger}).text
    )
    with Client(team.url, token=team.token, workspace=team.workspace) as client:
        assert client.test_notification(stranger) == []
    assert [mail["Subject"] for mail in mailpit.mails(stranger)] == ["A test from Stepwell"]
    mailpit.refuse(554, "Sender")
    try:
        assert "answered 554" in team.cli("notifications", "test", stranger, status=2).stderr
    finally:
        mailpit.refuse()


def test_what_is_due_outlasts_a_crash_and_an_upgrade_and_two_processes_send_it_once(new_stack, mailpit):
    stack = new_stack().up()
    invite(stack, ann := "crash@example.com")
    old, pending = (stack.begin(gate("ask", {"notify": [ann]})) for _ in range(2))
    for run in (old, pending):
        assert "STEPWELL_PUBLIC_URL is not set" in logged(stack, run, "cannot be sent: no mail is set up")
    row = "INSERT INTO gate_announcements VALUES (:gate, 'default', :run, 1, :due)"
    for run, due in ((old, None), (pending, 1)):
        sql(stack, row, gate=stack.gates(run)[0]["gateId"], run=run["id"], due=due)
    stack.stop(signal.SIGKILL)
    stack.env["STEPWELL_MAIL_URL"] = mailpit.mail_url
    stack.up()
    stack.spawn(sys.executable, "-m", "stepwell.worker")
    wait_for(lambda: stack.log_file.read_text().count("Mail will carry such links") == 2)
    with MockServer() as hook:
        set_secret(stack, "SLACK_WEBHOOK_URL", hook.url)
        later = [stack.begin(gate("ask", {"notify": [ann]})) for _ in range(6)]
        for run in (pending, *later):
            logged(stack, run, "was sent.", 2)
        settled(stack, old)
    announced = sorted(re.search(r"approve (\S+)`", request.json["text"])[1] for request in hook.requests)
    assert announced == sorted(run["id"] for run in (pending, *later))
    assert len(about_gates(mailpit, ann)) == 8
