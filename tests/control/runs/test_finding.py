from datetime import UTC, datetime, timedelta

import pytest

from support.stack import ok
from support.steps import fail, put
from support.triggers import Triggered
from support.workspaces import new_workspace, set_secret, signed_in_as


@pytest.fixture
def inside(stack):
    return new_workspace(stack)


def found(inside, **filters):
    return [run["id"] for run in inside.items("/runs", **filters)]


def test_a_run_is_found_by_its_id_title_labels_input_and_error(stack, inside):
    fields = {"title": "Order {{ order | upper }}\n", "labels": {"shop": "{{ shop }}", "empty": "", "kind": "sale"}}
    deep = {"rows": [{"n": n, "text": "filler " * 20} for n in range(2000)] + [{"note": 'Straße 100%_"x"\r\nnext'}]}
    one = inside.run(put("a", 1), input={"order": "so-77", "shop": "Berlin", "deep": deep}, **fields)
    other = inside.run(fail("a", "carrier is down"), input={"order": 78, "shop": "a=b"}, status="failed", **fields)
    assert (one["title"], one["labels"]) == ("Order SO-77", {"shop": "Berlin", "kind": "sale"})
    for text in (one["id"], one["id"][:8].upper(), "order so-77", "BERLIN", 'strasse 100%_"X" next', "%", "n: 1999"):
        assert found(inside, q=text) == [one["id"]], text
    assert found(inside, q="Carrier IS") == found(inside, label="shop=a=b") == [other["id"]]
    assert found(inside, q="order", limit=1) == found(inside, label="kind=sale") == [other["id"], one["id"]]
    assert found(inside, label=["kind=sale", "shop=Berlin"]) == [one["id"]]
    assert found(inside, q="so_77") == found(inside, q="o%77") == found(inside, label="shop=Berl") == []
    assert found(stack, q=one["id"]) == found(stack, id=one["id"]) == found(stack, q="strasse 100%") == []
    assert ok(inside.api.get("/runs/count", params={"q": "order"})) == {"count": 2, "more": False}


def test_a_title_that_cannot_be_rendered_loses_nothing_else(inside):
    fields = {"title": "{{ order.id }}", "labels": {"half": "{{ order / 0 }}", "long": "{{ 'x' * 500 }}"}}
    run = inside.run(put("a", 1), input={"order": 1}, **fields)
    assert (run["title"], run["labels"]) == (None, {"long": "x" * 199 + "…"})
    assert "title: " in run["titleError"] and "labels.half: " in run["titleError"]


def test_retries_keep_the_title_until_the_version_changes_and_rows_show_the_latest(inside):
    first = inside.run(fail("a"), input={"n": 1}, title="Old {{ n }}", labels={"v": "1"}, status="failed")
    second = inside.ended(ok(inside.retry(first)), "failed")
    inside.publish(put("a", 1), id=first["templateId"], inputs=[{"key": "n", "type": "json"}], title="New {{ n }}")
    third = inside.ended(ok(inside.retry(second, version="published")))
    latest = {"id": third["id"], "status": "completed"}
    rows = [(run["title"], run["labels"], run["latestRetry"]) for run in inside.items("/runs")]
    assert rows == [("New 1", {}, None), ("Old 1", {"v": "1"}, latest), ("Old 1", {"v": "1"}, latest)]
    assert inside.get(first)["latestRetry"] == latest
    assert found(inside, retried=True) == [second["id"], first["id"]] and found(inside, retried=False) == [third["id"]]
    assert inside.start(first["templateId"], {"n": 2}, dryRun=True)["title"] == "New 2"


def test_what_views_mask_is_neither_shown_nor_found(inside):
    set_secret(inside, "KNOWN", "known-s3cret-9f2")
    labels = {"note": "{{ payload.later }}", "cut": "{{ payload.known[:9] | upper }}", "pin": "{{ query.pin }}"}
    hook = Triggered(inside, {"type": "webhook"}, title="{{ query.token }} {{ payload.later }}", labels=labels)
    body = {"known": "known-s3cret-9f2", "later": "later-s3cret-4e1", "plain": "harmless"}
    run = inside.ended({"id": ok(hook.post(body, query="?pin=zq19&token=tok-51ab7c"))["runId"]})
    assert found(inside, q="later-s3") == found(inside, label="note=later-s3cret-4e1") == [run["id"]]
    set_secret(inside, "LATER", "later-s3cret-4e1")
    for shown in (inside.get(run), *inside.items("/runs")):
        assert (shown["title"], shown["labels"]) == ("*** ***", dict.fromkeys(labels, "***"))
    for guess in ("known-s3", "tok-51", "zq19", "later-s3", "later-s3cret-4e1"):
        assert ok(inside.api.get("/runs", params={"q": guess, "limit": 1})) == {"items": [], "next": None}
        assert ok(inside.api.get("/runs/count", params={"q": guess}))["count"] == 0
    assert found(inside, label="note=later-s3cret-4e1") == []
    assert found(inside, q="harmless", event="Webhook", startedBy="webhook trigger") == [run["id"]]


def test_runs_are_filtered_by_time_and_by_who_started_them(inside):
    first = inside.run(put("a", 1))
    second = signed_in_as(inside, "Ana", "operator").start(first["templateId"])
    at = datetime.fromisoformat(second["createdAt"])
    assert found(inside, startedBy="ana") == found(inside, since=second["createdAt"]) == [second["id"]]
    in_tokyo = f"{at + timedelta(hours=9):%FT%T.%f}"
    assert found(inside, until=f"{in_tokyo}+09:00") == found(inside, until=f"{in_tokyo} 09:00") == [first["id"]]
    assert len(found(inside, since=first["createdAt"][:10], until=second["createdAt"][:10])) == 2
    assert found(inside, until=f"{datetime.now(UTC) - timedelta(days=2):%F}") == found(inside, event="schedule") == []


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ({"since": "yesterday"}, "`since` takes a day or a time"),
        ({"until": "9999-12-31"}, "`until` takes a day or a time"),
        ({"since": "2026-03-05", "until": "2026-03-01"}, "later than"),
        ({"label": "shop"}, "KEY=VALUE"),
        ({"label": ["a=1", "a=2"]}, "two values"),
        ({"q": "x" * 1001}, "1000"),
    ],
)
def test_a_bad_filter_is_refused_with_its_cause(stack, query, cause):
    answer = stack.api.get("/runs", params=query)
    assert answer.status_code in (400, 422) and cause in answer.json()["detail"]
