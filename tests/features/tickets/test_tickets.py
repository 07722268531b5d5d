import json
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from stepwell.engine.limits import EVENT_DEPTH
from support.stack import ok
from support.steps import for_each, put, statuses, step
from support.waiting import wait_for

EVENTS = ("Created", "Assigned", "StatusChanged", "Completed", "Failed", "Cancelled")


def create(stack, **fields):
    return ok(stack.api.post("/tickets", json={"title": "Mend the roof", **fields}))["id"]


def change(stack, ticket, action, **request):
    return stack.api.post(f"/tickets/{ticket}/{action}", json=request)


def wait(ids, **fields):
    return step("wait", "ticket.wait", {"ticketIds": ids}, outputKey="ended", **fields)


def hear(name, event, **match):
    return step(name, "flow.waitForEvent", {"event": event, "match": match}, outputKey=name, after=[])


def test_a_ticket_keeps_its_history_and_an_ending_is_final(stack):
    ticket = create(stack, body="It leaks.")
    for assignee in ("ada", "ada", "bob"):
        ok(change(stack, ticket, "assign", assignee=assignee))
    for _ in range(2):
        ok(change(stack, ticket.upper(), "complete", result={"tiles": 3}))
    for action, request in [("complete", {"result": 4}), ("cancel", {}), ("assign", {"assignee": "bob"})]:
        refused = change(stack, ticket, action, **request)
        assert (refused.status_code, "already ended" in refused.text) == (409, True)
    shown = ok(stack.api.get(f"/tickets/{ticket}"))
    assert (shown["body"], shown["result"]) == ("It leaks.", {"tiles": 3})
    assert [(one["status"], one["assignee"], one["by"]) for one in shown["history"]] == [
        ("open", None, "admin"),
        ("assigned", "ada", "admin"),
        ("assigned", "bob", "admin"),
        ("completed", "bob", "admin"),
    ]


def test_requests_with_one_dedupe_key_open_one_ticket(stack):
    name = uuid.uuid4().hex
    with ThreadPoolExecutor(6) as pool:
        made = set(pool.map(lambda _: create(stack, assignee=name, dedupeKey=name), range(6)))
    other = create(stack, assignee=name)
    assert [ticket["id"] for ticket in stack.items("/tickets", assignee=name, limit=1)] == [other, *made]


@pytest.mark.parametrize(
    "fields",
    [{"title": "  "}, {"title": "a\nb"}, {"body": "\0"}, {"url": "javascript:1"}, {"repoFullName": "--flag/x"}],
)
def test_a_bad_field_is_refused_by_name(stack, fields):
    refused = stack.api.post("/tickets", json={"title": "Fine", **fields})
    assert (refused.status_code, next(iter(fields)) in refused.text) == (422, True)


def test_a_result_past_the_limit_leaves_the_ticket_open(stack):
    ticket = create(stack)
    assert "1 MB" in change(stack, ticket, "complete", result="x" * 2**20).text
    assert ok(stack.api.get(f"/tickets/{ticket}"))["status"] == "open"


def test_all_six_events_fire_and_each_assignment_is_its_own(stack):
    title = uuid.uuid4().hex
    listeners = [hear(name, f"Ticket{name}", ticket_title=title) for name in EVENTS]
    run = stack.begin(*listeners, hear("again", "TicketAssigned", ticket_title=title, assignee="bob"))
    first = create(stack, title=title, body="b", url="https://example.com/1", repoFullName="acme/app", assignee="ada")
    ok(change(stack, first, "assign", assignee="bob"))
    ok(change(stack, first, "complete"))
    ok(change(stack, failed := create(stack, title=title), "fail", reason="no tiles"))
    ok(change(stack, cancelled := create(stack, title=title), "cancel"))
    heard = stack.ended(run)["state"]
    common = {"workspace_id": "default", "ticket_id": first, "ticket_title": title}
    described = common | {"ticket_body": "b", "ticket_url": "https://example.com/1", "repo_full_name": "acme/app"}
    assert heard["Created"] == described
    assert (heard["Assigned"], heard["again"]) == (described | {"assignee": "ada"}, described | {"assignee": "bob"})
    assert heard["StatusChanged"] == common | {"previous_status": "open", "status": "assigned"}
    assert heard["Completed"]["ticket_id"] == first
    assert heard["Failed"] == common | {"ticket_id": failed, "error_message": "no tiles"}
    assert heard["Cancelled"] == common | {"ticket_id": cancelled}


def test_a_step_waits_until_the_last_of_its_tickets_has_ended(stack):
    tickets = [create(stack) for _ in range(3)]
    ok(change(stack, tickets[1], "complete", result=1))
    run = stack.until(stack.begin(wait(tickets)), "suspended")
    ok(change(stack, tickets[2], "complete", result=2))
    assert stack.get(run)["status"] == "suspended"
    ok(change(stack, tickets[0], "complete", result=0))
    assert [ticket["result"] for ticket in stack.ended(run)["state"]["ended"]] == [0, 1, 2]


def test_no_ending_is_missed_while_waits_open(stack):
    tickets = [create(stack) for _ in range(12)]
    ending = step("end", "ticket.complete", {"ticketId": "{{ item }}"}, after=[])
    run = stack.run(for_each(tickets, wait("{{ item }}"), concurrency=12), for_each(tickets, ending))
    assert [ended[0]["id"] for ended in run["state"]["ended"]] == tickets


def test_a_ticket_that_did_not_complete_fails_the_wait_unless_it_is_routed(stack):
    done, lost = create(stack), create(stack)
    ok(change(stack, done, "complete"))
    ok(change(stack, lost, "fail", reason="no tiles"))
    assert f"{lost} failed: no tiles" in stack.run(wait([done, lost]), put("next", 1), status="failed")["error"]
    routed = stack.run(wait([done, lost]), put("next", 1), put("mend", 1, after=[{"step": "wait", "route": "failed"}]))
    assert statuses(routed) == {"wait": "completed", "next": "skipped", "mend": "completed"}


def test_waiting_for_no_tickets_goes_on_and_for_an_unknown_one_fails(stack):
    assert stack.run(wait([]))["state"] == {"ended": []}
    assert "no ticket 't-0'" in stack.run(wait([create(stack), "t-0"]), status="failed")["error"]


def test_a_ticket_that_never_ends_fails_the_run_by_the_safety_net(stack):
    run = stack.run(wait(create(stack), continueOnFail=True), suspendedStepTimeout="200ms", status="failed")
    assert "suspendedStepTimeout" in run["error"]


def test_a_repeated_step_opens_one_ticket(stack):
    name = uuid.uuid4().hex
    # The schema fails each attempt after the ticket has been opened.
    opening = step("open", "ticket.create", {"title": "Try {{ attempt }}", "assignee": name})
    opening |= {"outputSchema": {"type": "string"}, "retryPolicy": {"maxAttempts": 2, "initialDelayMs": 0}}
    run = stack.run(opening, status="failed")
    stack.ended(ok(stack.retry(run)), "failed")
    assert [(one["title"], one["createdBy"]) for one in stack.items("/tickets", assignee=name)] == [
        ("Try 1", f"run {run['id']}")
    ]


def test_a_repeated_assignment_does_not_undo_a_later_one(stack):
    ticket = create(stack)
    assigning = step("assign", "ticket.assign", {"ticketId": ticket, "assignee": "ada"}, outputSchema={"type": "null"})
    run = stack.run(assigning, status="failed")
    ok(change(stack, ticket, "assign", assignee="bob"))
    stack.ended(ok(stack.retry(run)), "failed")
    assert [one["assignee"] for one in ok(stack.api.get(f"/tickets/{ticket}"))["history"]] == [None, "ada", "bob"]


def test_bodies_read_fail_and_cancel_tickets(stack):
    first, second = create(stack), create(stack)
    run = stack.run(
        step("fail", "ticket.fail", {"ticketId": first, "reason": "a\0b"}),
        step("cancel", "ticket.cancel", {"ticketId": second}, outputKey="second"),
        step("get", "ticket.get", {"ticketId": first}, outputKey="first"),
    )
    first, second = run["state"]["first"], run["state"]["second"]
    assert (first["status"], first["reason"], second["status"]) == ("failed", "a\\0b", "cancelled")


def test_the_command_line_takes_a_ticket_from_open_to_done(stack):
    ticket = stack.cli("tickets", "create", "Paint it", "--repo", "acme/app", "--assignee", "cli").stdout.strip()
    assert stack.cli("tickets", "complete", ticket, "--result", "blue").stdout == f"{ticket}: completed\n"
    shown = stack.cli("tickets", "show", ticket).stdout
    assert all(text in shown for text in ("Paint it", "acme/app", "blue"))
    assert json.loads(stack.cli("tickets", "list", "--assignee", "cli", "--json").stdout)["items"][0]["id"] == ticket


def test_the_example_reports_what_each_team_answered(stack):
    source = (Path(__file__).parents[3] / "examples/sign-off.yaml").read_bytes()
    team = uuid.uuid4().hex
    run = stack.start(ok(stack.api.post("/templates?publish=true", content=source))["id"], {"teams": [team]})
    stack.until(run, "suspended")
    ok(change(stack, stack.items("/tickets", assignee=team)[0]["id"], "complete", result="fine"))
    assert stack.ended(run)["state"]["result"] == f"{team}: fine. "


def test_an_assignment_starts_a_pipeline_and_a_circle_of_them_stops_at_the_depth_limit(stack):
    name = uuid.uuid4().hex
    again = {"title": "Again", "assignee": name, "repoFullName": "{{ repo_full_name }}"}
    trigger = {"type": "event", "event": "TicketAssigned", "match": {"assignee": name}}
    inputs = [{"key": "repo_full_name", "type": "repo", "required": True}]
    template = stack.publish(step("open", "ticket.create", again), triggers=[trigger], inputs=inputs)
    create(stack, assignee=name, repoFullName="acme/app")
    wait_for(lambda: {run["status"] for run in stack.items("/runs", templateId=template)} == {"completed"})
    tickets = stack.items("/tickets", assignee=name)
    assert {ticket["repoFullName"] for ticket in tickets} == {"acme/app"}
    assert len(tickets) == 1 + EVENT_DEPTH


def test_a_secret_that_a_step_puts_in_a_ticket_is_masked(stack):
    ok(stack.api.put("/secrets/TICKET_TEST", json={"value": "not-for-tickets"}))
    text = "Key {{ secrets.TICKET_TEST }}"
    run = stack.run(
        step("open", "ticket.create", {"title": text, "body": text}, outputKey="ticket"),
        step("end", "ticket.complete", {"ticketId": "{{ ticket.id }}", "result": [text]}),
    )
    shown = ok(stack.api.get(f"/tickets/{run['state']['ticket']['id']}"))
    assert (shown["title"], shown["body"], shown["result"]) == ("Key ***", "Key ***", ["Key ***"])


def test_a_dry_run_opens_no_ticket(stack):
    name = uuid.uuid4().hex
    opening = step("open", "ticket.create", {"title": "Try", "assignee": name}, outputKey="ticket")
    stack.ended(stack.start(stack.publish(opening, wait("{{ ticket.id }}")), dryRun=True))
    assert stack.items("/tickets", assignee=name) == []
