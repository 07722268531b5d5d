import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.stack import ok
from support.steps import gate, put
from support.workspaces import new_workspace, person


@pytest.fixture
def inside(stack):
    return new_workspace(stack)


def source(value="one", head=""):
    return (
        f"{head}id: greet\nsteps:\n  - {{id: say, bodyKey: pipeline.set, with: {{value: {value}}}, outputKey: said}}\n"
    )


def save(api, text, **params):
    return api.post("/templates", content=text, params=params)


def publish(inside, text, **params):
    return ok(save(inside.api, text, publish=True, **params))


def version(inside, which):
    return ok(inside.api.get(f"/templates/greet/versions/{which}"))


def said(inside, **request):
    return inside.ended(inside.start("greet", **request))["state"]["said"]


def history(inside, **params):
    return [(item["state"], item["version"]) for item in inside.items("/templates/greet/versions", **params)]


def test_a_draft_can_be_test_run_and_changes_nothing_until_it_is_published(inside):
    first = publish(inside, source("one"))
    draft = ok(save(inside.api, source("two", "# Why two?\n")))
    assert (draft["state"], draft["valid"], draft["schemaVersion"], draft["basedOn"]) == ("DRAFT", True, 1, 1)
    assert history(inside, limit=1) == [("DRAFT", None), ("LOCKED", 1)]
    assert [(item["digest"], item["hasDraft"]) for item in inside.items("/templates") if item["id"] == "greet"] == [
        (first["digest"], True)
    ]
    assert (said(inside), said(inside, digest=draft["digest"])) == ("one", "two")
    second = ok(inside.api.post("/templates/greet/publish"))
    assert (second["state"], second["version"], second["digest"]) == ("LOCKED", 2, draft["digest"])
    assert history(inside) == [("LOCKED", 2), ("LOCKED", 1)]
    assert (said(inside), version(inside, 2)["source"]) == ("two", source("two", "# Why two?\n"))
    assert version(inside, 1)["source"] == source("one")


def test_an_invalid_draft_is_kept_with_its_faults_and_does_not_publish(inside):
    text = source().replace("pipeline.set", "pipeline.sett")
    draft = ok(save(inside.api, text))
    assert (draft["valid"], draft["digest"], [fault["line"] for fault in draft["faults"]]) == (False, None, [3])
    assert "pipeline.set'" in version(inside, "latest")["faults"][0]["remedy"]
    refused = inside.api.post("/templates/greet/publish")
    assert (refused.status_code, refused.json()["faults"]) == (422, draft["faults"])
    assert "no published version" in inside.api.post("/templates/greet/runs").text
    assert ok(inside.api.get("/templates/greet"))["published"] is None
    ok(inside.api.delete("/templates/greet/draft"))
    assert inside.api.get("/templates/greet").status_code == 404


def test_a_draft_that_cannot_be_read_at_all_keeps_its_bytes(inside):
    broken = b"id: greet\r\n# caf\xe9\r\nsteps: ["
    assert "?id=" in save(inside.api, broken).text
    assert ok(save(inside.api, broken, id="greet"))["faults"][0]["line"] == 2
    assert inside.api.get("/templates/greet/export?version=draft").content == broken
    renamed = ok(save(inside.api, source().replace("greet", "other"), id="greet"))
    assert (renamed["valid"], renamed["faults"][0]["line"]) == (False, 1)
    assert inside.api.get("/templates/other").status_code == 404


def test_a_stale_edit_gets_409_and_overwrites_nothing(inside):
    opened = publish(inside, source("one"), revision="new")["revision"]
    assert inside.api.get("/templates/greet/versions/latest").headers["etag"] == f'"{opened}"'
    with ThreadPoolExecutor(6) as pool:
        answers = list(pool.map(lambda number: save(inside.api, source(number), revision=opened), range(6)))
    assert sorted(answer.status_code for answer in answers) == [200, 409, 409, 409, 409, 409]
    winner = next(number for number, answer in enumerate(answers) if answer.is_success)
    stale = [
        inside.api.post("/templates", content=source("late"), headers={"If-Match": f'"{opened}"'}),
        save(inside.api, source("late"), revision="new"),
        save(inside.api, source("late"), revision=opened, publish=True),
        inside.api.delete("/templates/greet/draft", params={"revision": opened}),
        *(
            inside.api.post(f"/templates/greet/{path}", params={"revision": opened})
            for path in ("publish", "rollback", "versions/1/draft")
        ),
        save(person(inside, "bob", "editor"), source("unseen")),
    ]
    assert {answer.status_code for answer in stale} == {409}
    assert (version(inside, "draft")["source"], history(inside)[1:]) == (source(winner), [("LOCKED", 1)])
    current = {"If-Match": answers[winner].headers["etag"]}
    assert inside.api.post("/templates?publish=true", content=source("bad ["), headers=current).status_code == 422
    ok(inside.api.post("/templates?publish=true&id=greet", content=source("fresh"), headers=current))
    assert history(inside) == [("LOCKED", 2), ("LOCKED", 1)]


def test_a_draft_outlives_a_publish_and_does_not_silently_undo_it(inside):
    publish(inside, source("one"))
    ok(save(inside.api, source("drafted")))
    assert "also has a draft" in publish(inside, source("hotfix"))["faults"][0]["message"]
    ok(save(inside.api, source("redrafted")))
    refused = inside.api.post("/templates/greet/publish")
    assert (refused.status_code, "Version 2" in refused.text) == (409, True)
    assert ok(inside.api.post("/templates/greet/publish", json={"force": True}))["version"] == 3


def test_unchanged_content_makes_no_version_but_a_comment_does(inside):
    first = publish(inside, source())
    for same in (source(), "\ufeff" + source().replace("\n", "\r\n"), source().rstrip(), source().encode("utf-16")):
        again = publish(inside, same)
        assert (again["created"], again["version"], again["revision"]) == (False, 1, first["revision"])
    commented = publish(inside, source(head="# Ask Ana first.\n"))
    assert (commented["created"], commented["version"], commented["digest"]) == (True, 2, first["digest"])
    assert inside.api.get("/templates/greet/export").text == source(head="# Ask Ana first.\n")


def test_the_switch_follows_whichever_changed_last_the_file_or_a_person(inside):
    def after(text):
        saved = publish(inside, text)
        return saved["enabled"], [fault["message"].split("' ")[1][:13] for fault in saved["faults"]]

    assert after(source("a")) == (True, [])
    ok(inside.api.patch("/templates/greet", json={"enabled": False}))
    assert after(source("b")) == (False, ["stays disable"])
    assert after(source("c", "enabled: false\n")) == (False, [])
    assert after(source("c", "enabled: true\n")) == (True, [])
    assert after(source("c", "enabled: false\n")) == (False, [])
    ok(inside.api.patch("/templates/greet", json={"enabled": True}))
    assert after(source("d", "enabled: false\n")) == (True, ["stays enabled"])


def test_rolling_back_publishes_the_old_content_and_its_triggers_again(inside):
    first = publish(inside, source("one", "triggers: [{type: manual}, {type: event, event: ping}]\n"))
    assert inside.api.post("/templates/greet/rollback").status_code == 404
    publish(inside, source("two"))
    ok(inside.api.post("/events", json={"event": "ping"}))
    back = ok(inside.api.post("/templates/greet/rollback"))
    assert (back["version"], back["restoredFrom"], back["digest"]) == (3, 1, first["digest"])
    ok(inside.api.post("/events", json={"event": "ping"}))
    [run] = inside.items("/runs", templateId="greet")
    assert (run["templateVersion"], inside.ended(run)["state"]) == (3, {"said": "one"})
    assert ok(inside.api.post("/templates/greet/rollback", json={"version": 1}))["created"] is False
    assert inside.api.post("/templates/greet/rollback", json={"version": 9}).status_code == 404
    assert ok(inside.api.post("/templates/greet/versions/2/draft"))["basedOn"] == 3
    assert version(inside, "draft")["source"] == source("two")


def test_a_run_keeps_the_version_that_it_started_with(inside):
    run = inside.begin(gate(), put("said", "old"), id="greet")
    [waiting] = inside.gates(run)
    inside.publish(gate(), put("said", "new"), id="greet")
    ok(inside.decide(waiting))
    run = inside.ended(run)
    assert (run["templateVersion"], run["state"]["said"]) == (1, "old")


def test_a_draft_keeps_the_files_and_a_diff_shows_them(inside):
    text = "id: greet\nfiles: [note.txt]\nsteps:\n- {id: a, bodyKey: pipeline.bashScript, outputKey: said,\n"
    text += "   with: {script: cat note.txt}}\n"

    def upload(note, **params):
        parts = [("pipeline", ("greet.yaml", text)), ("files", ("note.txt", note))]
        return ok(inside.api.post("/templates", params=params, files=parts))

    assert [(fault["line"], "none came" in fault["message"]) for fault in ok(save(inside.api, text))["faults"]] == [
        (2, True)
    ]
    upload(b"hello\n", publish=True, revision=version(inside, "draft")["revision"])
    ok(save(inside.api, "steps: [", id="greet"))
    ok(save(inside.api, source()))
    draft = ok(save(inside.api, text.replace("cat", "rev")))
    assert (draft["files"], said(inside, digest=draft["digest"])) == (["note.txt"], "olleh")
    upload(b"goodbye\n")
    assert ok(inside.api.get("/templates/greet/diff"))["diff"].splitlines() == [
        "--- greet@1/note.txt",
        "+++ greet@draft/note.txt",
        "@@ -1 +1 @@",
        "-hello",
        "+goodbye",
    ]
    assert inside.api.get("/templates/greet/versions/1/files/note.txt").content == b"hello\n"


def test_each_save_derives_the_secrets_and_agents_that_it_uses(inside):
    asks = {"agentId": "lead", "agentIds": ["critic", "{{ who }}"], "key": "{{ secrets.API_KEY }}", "connection": "crm"}
    steps = [{"id": "a", "bodyKey": "test.usesThings", "with": asks}]
    hook = {"type": "webhook", "secret": "HOOK"}
    pipeline = {"id": "greet", "inputs": [{"key": "who"}], "triggers": [hook], "steps": steps}
    saved = publish(inside, json.dumps(pipeline))
    assert (saved["secrets"], saved["agents"]) == (["API_KEY", "HOOK", "crm"], ["critic", "lead"])
    faulty = ok(save(inside.api, json.dumps(pipeline | {"oops": 1})))
    assert (faulty["valid"], faulty["secrets"], faulty["agents"]) == (False, ["API_KEY"], ["critic", "lead"])
    plain = ok(save(inside.api, source()))
    assert (plain["secrets"], plain["agents"]) == ([], [])
