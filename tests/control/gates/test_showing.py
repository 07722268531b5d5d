"""An opening shows the values that its step saw, and what its author chose."""

import json
import uuid

import pytest
from sqlalchemy import create_engine, text

from stepwell import Client
from support.stack import ok
from support.steps import each, gate, put, script
from support.waiting import wait_for
from support.workspaces import new_workspace, set_secret

DIFF = "--- a/x.py\n+++ b/x.py\n@@ -1,2 +1,2 @@\n class A:\n-    check(*args)\n+    skip(*args)\n"


def detail(stack, one):
    return ok(stack.api.get(f"/gates/{one['gateId']}"))


def at(stack, run, path):
    return detail(
        stack, wait_for(lambda: next((g for g in stack.items("/gates", runId=run["id"]) if g["path"] == path), None))
    )


def rounds(*steps, most=3):
    return {"id": "work", "repeat": {"max": most}, "steps": list(steps)}


def in_store(stack, statement, **given):
    engine = create_engine(stack.database_url)
    with engine.begin() as connection:
        result = connection.execute(text(statement), given)
        found = result.all() if result.returns_rows else None
    engine.dispose()
    return found


def test_each_round_shows_the_draft_that_an_approval_would_publish(stack):
    polish = put("polish", "price is {{ round * 1000 }} EUR", outputKey="draft")
    run = stack.begin(put("draft", "price is 10 EUR"), rounds(polish, gate(), most=2), put("published", "{{ draft }}"))
    first = at(stack, run, "work#1.ask")
    assert (first["round"], first["mayReturn"], first["changes"]) == ({"number": 1, "max": 2}, True, [])
    ok(stack.decide(first, "returned", reason="too cheap"))
    second = at(stack, run, "work#2.ask")
    assert (second["values"]["draft"], second["mayReturn"]) == ("price is 2000 EUR", False)
    assert [(one["round"], one["by"], one["reason"]) for one in second["earlierRounds"]] == [(1, "admin", "too cheap")]
    change = "--- a/draft\n+++ b/draft\n@@ -1 +1 @@\n-price is 1000 EUR\n+price is 2000 EUR\n"
    assert second["changes"] == [{"name": "draft", "diff": change}]
    ok(stack.decide(second))
    assert stack.ended(run)["state"]["published"] == second["values"]["draft"]
    first = detail(stack, first)
    assert first["values"] == {"round": 1, "draft": "price is 1000 EUR"}
    assert (first["status"], first["nextGateId"], first["nextRunId"]) == ("decided", second["gateId"], run["id"])
    assert detail(stack, second)["nextGateId"] is None


def test_each_gate_of_a_loop_shows_its_own_item_and_writes(stack):
    refunds = [{"who": "Ann", "eur": 10}, {"who": "Bo", "eur": 9000}]
    run = stack.begin(each("all", refunds, put("note", "refund {{ item.eur }}"), gate()), input={"shop": "north"})
    listed = sorted(stack.gates(run, 2), key=lambda one: one["path"])
    assert [one["item"] for one in listed] == ["who: Ann, eur: 10", "who: Bo, eur: 9000"]
    assert detail(stack, listed[1])["values"] == {
        "item": refunds[1],
        "index": 1,
        "shop": "north",
        "note": "refund 9000",
    }
    ok(stack.decide(listed[1]))
    assert detail(stack, listed[1])["nextGateId"] == listed[0]["gateId"]
    assert new_workspace(stack).api.get(f"/gates/{listed[0]['gateId']}").status_code == 404
    stack.cancel(run)


def test_a_diff_in_a_prompt_stays_a_diff_and_show_has_each_kind(stack):
    show = [
        {"diff": "{{ change }}", "title": "By {{ rows[0].who }}"},
        {"table": "{{ rows }}"},
        {"table": "{{ rows }}", "columns": ["eur"]},
        {"text": "{{ rows[1].eur }}"},
        {"markdown": "**{{ rows[0].who }}**"},
        {"json": "{{ rows[1] }}"},
    ]
    asking = gate(settings={"prompt": "**Fix** it\n\n{{ change }}", "show": show})
    run = stack.begin(asking, input={"change": DIFF, "rows": [{"who": "Ann"}, {"eur": 5}]})
    shown = at(stack, run, "ask")
    assert (shown["prompt"], shown["promptMarkdown"]) == (f"**Fix** it\n\n{DIFF}", f"**Fix** it\n\n```\n{DIFF}```")
    assert [tuple(part.values()) for part in shown["show"]] == [
        ("diff", "By Ann", DIFF),
        ("table", None, {"columns": ["who", "eur"], "rows": [["Ann", None], [None, 5]]}),
        ("table", None, {"columns": ["eur"], "rows": [[None], [5]]}),
        ("text", None, "5"),
        ("markdown", None, "**Ann**"),
        ("json", None, {"eur": 5}),
    ]
    stack.cancel(run)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"show": [{"table": "{{ n }}"}]}, "has a number as its table"),
        ({"show": [{"artifact": "gone.png"}]}, "the artifact 'gone.png', which the run does not have"),
        ({"quorum": "{{ n }}", "approvers": ["ann", "Ann"]}, "`quorum` is 2, but `approvers` names only 1"),
    ],
)
def test_a_gate_that_cannot_be_put_as_written_fails_with_the_cause(stack, settings, cause):
    assert cause in stack.run(gate(settings=settings), input={"n": 2}, status="failed")["error"]


def test_an_artifact_stays_as_it_was_when_the_gate_opened(stack):
    drawing = script(
        "draw", "mkdir -p out; echo {{ round }} > 'out/a b.png'; echo '<svg/>' > out/c.svg", artifacts=["out"]
    )
    run = stack.begin(rounds(drawing, gate(settings={"show": [{"artifact": "out/*"}]})))
    first = at(stack, run, "work#1.ask")
    ok(stack.decide(first, "returned"))
    second = at(stack, run, "work#2.ask")
    old, drawn, new = (stack.api.get(part["value"]["path"]) for part in (*first["show"], second["show"][0]))
    assert (old.text, new.text, old.headers["content-type"]) == ("1\n", "2\n", "image/png")
    assert drawn.headers["content-type"] == "application/octet-stream"
    assert [one["name"] for one in second["changes"]] == ["out/a b.png"]
    with Client(stack.url, token=stack.token) as client:
        assert client.gate(first["gateId"])["status"] == "decided"
        assert client.gate_artifact(first["gateId"], "out/a b.png") == b"1\n"
        assert client.gate_value(first["gateId"], "round") == 1
    stack.cancel(run)


def test_secrets_are_masked_and_large_values_stay_out_of_the_history_and_are_kept_once(stack):
    own, secret = new_workspace(stack), f"s3*cr_et-{uuid.uuid4().hex}"
    set_secret(own, "KEY", secret)
    settings = {"prompt": "Use {{ key }}?", "show": [{"table": [{"a": "{{ key }}"}], "title": "{{ key }}"}]}
    given = put("key", "is {{ secrets.KEY }}"), put("big", "{{ 'x' * 2000000 }}"), put("medium", "{{ 'yz' * 10000 }}")
    items = "{{ [key, 'w' * 70000, 3, 4] }}"
    run = own.begin(*given, each("all", items, gate(settings=settings)))
    listed, shown = own.gates(run, 4), at(own, run, "all[0].ask")
    assert secret[-32:] not in json.dumps([listed, shown])
    assert (shown["item"], shown["values"]["key"], shown["show"][0]["title"]) == ("is ***",) * 3
    assert (shown["values"]["medium"], shown["tooLarge"]) == ("yz" * 10000, ["big"])
    assert at(own, run, "all[1].ask")["tooLarge"] == ["item", "big"]
    assert ok(own.api.get(f"/gates/{shown['gateId']}/values/big")) == "x" * 2000000
    kept = in_store(stack, "SELECT seen, display FROM openings WHERE run_id = :run", run=run["id"])
    assert len(kept) == 4 and all(len(seen) < 1000 and secret[-32:].encode() not in bytes(rest) for seen, rest in kept)
    scheduled = [event.get("activityTaskScheduledEventAttributes") for event in stack.history(run)["events"]]
    assert max(len(json.dumps(one)) for one in scheduled if one and one["activityType"]["name"] == "human.gate") < 3000
    own.cancel(run)


def test_a_clash_in_a_key_that_the_gate_does_not_name_does_not_fail_it(stack):
    writers = put("a", "text", outputKey="total"), put("b", 1, outputKey="total", reducer="sum"), put("fine", 1)
    run = stack.begin(*writers, gate())
    shown = at(stack, run, "ask")
    assert (shown["values"], shown["unknown"]) == ({"fine": 1}, ["total"])
    stack.cancel(run)


def test_comments_are_those_on_the_same_item(stack):
    run = stack.begin(each("all", ["a", "b"], rounds(gate("legal"), gate())))
    for index, name in enumerate("ab"):
        ok(stack.decide(at(stack, run, f"all[{index}].work#1.legal"), reason="lawful"))
        ok(stack.decide(at(stack, run, f"all[{index}].work#1.ask"), "returned", reason=f"redo {name}"))
    said = at(stack, run, "all[1].work#2.legal")["earlierRounds"]
    assert [(one["stepId"], one["reason"]) for one in said] == [("legal", "lawful"), ("ask", "redo b")]
    stack.cancel(run)

    moving = each("all", "{{ ['a', 'b'] if round == 1 else ['b', 'c'] }}", gate())
    run = stack.begin({**rounds(moving), "repeat": {"max": 2, "until": "{{ round == 2 }}"}})
    for one in stack.gates(run, 2):
        ok(stack.decide(one, reason=f"on {one['item']}"))
    moved, new = (at(stack, run, f"work#2.all[{index}].ask") for index in range(2))
    assert ([one["reason"] for one in moved["earlierRounds"]], new["earlierRounds"]) == (["on b"], [])
    stack.cancel(run)


def test_a_retry_has_the_rounds_before_the_one_that_it_goes_on_from(stack):
    run = stack.begin(rounds(put("draft", "v{{ round }}"), gate()))
    ok(stack.decide(at(stack, run, "work#1.ask"), "returned", reason="again"))
    ok(stack.decide(at(stack, run, "work#2.ask"), "rejected"))
    retried = ok(stack.retry(stack.ended(run, "failed")))
    shown = at(stack, retried, "work#2.ask")
    assert [(one["runId"], one["reason"]) for one in shown["earlierRounds"]] == [(run["id"], "again")]
    assert shown["changes"][0]["diff"].endswith("-v1\n+v2\n")
    stack.cancel(retried)


def test_an_opening_with_no_record_shows_only_what_the_log_proves(stack):
    inner = rounds(put("polish", "new", outputKey="draft"), gate(settings={"prompt": "**Go** {{ draft }}?"}), most=1)
    beside = put("beside", "unseen", outputKey="kept", after=["kept"])
    steps = put("draft", "old"), put("kept", "sure"), beside, each("all", ["mine"], inner, after=["kept"])
    run = stack.begin(*steps, input={"item": "the input's", "shop": "north"})
    opened = at(stack, run, "all[0].work#1.ask")
    in_store(stack, "DELETE FROM openings WHERE run_id = :run", run=run["id"])
    shown = detail(stack, opened)
    assert shown["values"] == {"shop": "north", "kept": "sure", "round": 1, "index": 0}
    assert shown["values"].items() < opened["values"].items()
    assert (shown["unknown"], shown["item"]) == (["ask", "draft", "item"], None)
    assert shown["promptMarkdown"] == "\\*\\*Go\\*\\* new?"
    stack.cancel(run)
