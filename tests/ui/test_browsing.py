"""The routes that pages read. No browser is needed."""

from datetime import UTC, datetime, timedelta

from support.stack import ok
from support.steps import each, fail, for_each, put, script
from support.workspaces import new_workspace


def test_one_level_of_the_tree_comes_in_pages(stack):
    inner = fail("bad", when="{{ item == 3 }}")
    run = stack.run(put("first", 1), each("loop", list(range(7)), inner, continueOnFail=True), put("last", 1))
    nodes = f"/runs/{run['id']}/nodes"
    top = stack.items(nodes, limit=2)
    assert [node["path"] for node in top] == ["first", "loop", "last"]
    assert [node["path"] for node in stack.items(nodes, parent=top[1]["seq"], limit=3)] == [
        f"loop[{index}]" for index in range(7)
    ]
    assert [node["path"] for node in stack.items(nodes, parent=top[1]["seq"], status="failed")] == ["loop[3]"]
    assert stack.api.get(nodes, params={"parent": 999}).status_code == 404


def test_an_outline_shows_the_item_that_failed_the_run_and_not_a_later_one(stack):
    work = script("work", "if [ {{ item }} = 0 ]; then until [ -e seen ]; do sleep .02; done; exit 1; fi")
    mark = script("mark", "touch seen")
    run = stack.run(each("loop", [0, 1], work, mark), status="failed")
    outline = ok(stack.api.get(f"/runs/{run['id']}/outline"))
    assert outline["cause"]["path"] == "loop[0].work"
    assert {node["stepId"]: node["status"] for node in outline["nodes"]}["work"] == "failed"

    single = stack.run(for_each([0], fail("bad")), status="failed")
    retried = ok(stack.retry(single))
    outline = ok(stack.api.get(f"/runs/{single['id']}/outline"))
    assert (outline["cause"]["path"], outline["retriedAs"]) == ("bad[0]", retried["id"])


def test_a_log_is_read_backwards_in_small_pages_or_downloaded_whole(stack):
    run = stack.run(script("loud", "seq 150000 >&2"), script("quiet", "echo other"))
    whole = "".join(f"{number}\n" for number in range(1, 150_001))
    pages, params = [], {"seq": 1}
    while params.get("cursor", "") is not None:
        page = ok(stack.api.get(f"/runs/{run['id']}/logs/tail", params=params))
        pages.insert(0, "".join(chunk["text"] for chunk in page["items"]))
        params["cursor"] = page["next"]
    assert "".join(pages) == whole
    assert max(map(len, pages)) < len(whole) / 2
    assert stack.api.get(f"/runs/{run['id']}/logs/text").text == f"{whole}other\n"


def test_statistics_count_a_workspaces_real_runs(stack):
    inside = new_workspace(stack)
    template = inside.publish(fail("bad", when="{{ breaks }}"), inputs=[{"key": "breaks", "type": "boolean"}])
    for breaks in (True, False, False):
        inside.ended(inside.start(template, {"breaks": breaks}), None)
    inside.start(template, {"breaks": True}, dryRun=True)
    today = datetime.now(UTC).date()
    lines = inside.items("/statistics", since=str(today - timedelta(days=1)))
    assert [sum(line[name] for line in lines) for name in ("runs", "completed", "failed")] == [3, 2, 1]
    days = {run["createdAt"][:10] for run in inside.items("/runs") if not run["dryRun"]}
    assert {(line["day"], line["templateId"]) for line in lines} == {(day, template) for day in days}
    assert sum(line["completedSeconds"] for line in lines) > 0
    assert inside.items("/statistics", since=str(today + timedelta(days=2))) == []
