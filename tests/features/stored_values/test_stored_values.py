"""`store.get` and `store.put`, and what people do with the values."""

import pytest
from sqlalchemy import create_engine, select

from stepwell.features.stored_values.entries import Entry
from stepwell.features.stored_values.tables import key_values, pending_values
from stepwell.store.vault import Vault
from support.stack import ok
from support.steps import each, fail, for_each, gate, step
from support.workspaces import new_workspace, set_secret


@pytest.fixture
def inside(stack):
    return new_workspace(stack)


def get(name="got", key="cursor", **settings):
    return step(name, "store.get", {"key": key, **settings}, outputKey=name)


def put(value, name="put", key="cursor", **settings):
    return step(name, "store.put", {"key": key, "value": value, **settings})


def later(value, name="put", key="cursor", **settings):
    return put(value, name, key, onCompletion=True, **settings)


def piece_put(key):
    return step(key, "test.count", {"key": key, "scope": "FLOW"})


def stored(inside):
    return {one["key"]: one["value"] for one in inside.items("/store")}


def mended(inside, run, *steps, **fields):
    inside.publish(*steps, id=run["templateId"], **fields)
    return inside.ended(ok(inside.retry(run, version="published")))


def approve(inside, run):
    ok(inside.decide(inside.gates(run)[0]))
    return inside.ended(run)


def test_a_value_outlasts_its_run_and_files_keep_their_own(inside):
    steps = get(default=0), later("{{ got + 1 }}")
    counter = inside.publish(*steps)
    digest = inside.unlisted(counter, *steps, name="A file")
    starts = [{}, {}, {"digest": digest}, {"digest": digest}, {}]
    assert [inside.ended(inside.start(counter, **one))["state"]["got"] for one in starts] == [0, 1, 2, 3, 2]
    assert [(one["unlisted"], one["value"]) for one in inside.items("/store")] == [(False, 3), (True, 4)]
    inside.run(put(False, scope="workspace"), put(1, "own", scope="run"))
    state = inside.run(get("a", scope="workspace", default=1), get("b"), get("c", scope="run"))["state"]
    assert [state[name] for name in "abc"] == [False, None, None]


def test_only_a_run_that_completes_applies_its_put(inside):
    pipeline = inside.publish(later(1), get(), gate())
    cancelled = inside.start(pipeline)
    inside.gates(cancelled)
    inside.ended(inside.cancel(cancelled), "cancelled")
    inside.run(later(2), finally_=[fail("tidy")], status="failed")
    inside.run(later(3) | {"outputSchema": {"type": "string"}, "continueOnFail": True})
    assert stored(inside) == {}
    assert approve(inside, ok(inside.retry(cancelled)))["state"]["got"] == 1
    assert stored(inside) == {"cursor": 1}


def test_a_mended_retry_applies_only_the_puts_that_it_keeps(inside):
    names = "kept", "dropped", "changed", "skipped"
    on_success, on_failure = ({"after": [{"step": "first", "outcome": one}]} for one in ("succeeded", "failed"))
    first = put(None, "first") | {"continueOnFail": True}
    kept, dropped, changed, skipped = (later(1, name, name) | on_success for name in names)
    loop = each("loop", ["a", "b"], later("{{ item }}", "inner", "of {{ item }}"), **on_success)
    run = inside.run(first, kept, dropped, changed, skipped, loop, fail("end", after=[*names, "loop"]), status="failed")
    changed = later(2, "changed", "other") | on_success
    retry = mended(inside, run, first, kept, changed, skipped | on_failure, loop | {"items": ["c", "b"]})
    assert "kept" in [node["stepId"] for node in inside.tree(retry) if node["kept"]]
    assert stored(inside) == {"kept": 1, "other": 2, "of b": "b", "of c": "c"}


def test_the_last_item_wins_whichever_ends_last(inside):
    pause = step("pause", "flow.sleep", {"duration": "{{ item }}ms"})
    inside.run(each("loop", [600, 300, 1], pause, later("{{ item }}"), concurrency=3))
    assert stored(inside) == {"cursor": 1}


def test_a_called_runs_put_waits_for_its_caller(inside):
    child = inside.publish(get(default=0), later("{{ got + 1 }}"))
    calls = [step(name, "flow.callPipeline", {"templateId": child}) for name in "ab"]
    run = inside.run(*calls, fail("end"), status="failed")
    assert stored(inside) == {}
    mended(inside, run, *calls)
    assert stored(inside) == {"cursor": 2}


def test_a_called_run_that_is_resumed_keeps_its_put(inside):
    child = inside.publish(later(1), fail("end"))
    call = step("call", "flow.callPipeline", {"templateId": child})
    run = inside.run(call, status="failed")
    inside.publish(later(1), id=child)
    mended(inside, run, call, name="Mended")
    assert stored(inside) == {"cursor": 1}


def test_an_older_run_neither_moves_a_cursor_back_nor_undoes_a_reset(inside):
    pipeline = inside.publish(get(), gate(), later("{{ to }}"), inputs=[{"key": "to", "type": "json"}])

    def begin(to):
        inside.gates(run := inside.start(pipeline, {"to": to}))
        return run

    first, second, third = begin(1), begin(2), begin(3)
    approve(inside, second)
    assert f"run {second['id']} has stored a newer value" in inside.logs(approve(inside, first))
    assert stored(inside) == {"cursor": 2}
    approve(inside, third)
    assert stored(inside) == {"cursor": 3}
    fourth = begin(4)
    ok(inside.api.delete("/store/value", params={"key": "cursor", "templateId": pipeline}))
    assert "was not applied" in inside.logs(approve(inside, fourth)) and stored(inside) == {}


def test_a_secret_is_encrypted_and_stays_masked(inside):
    set_secret(inside, "KEY", secret := "k9Xw-zq7-hidden")
    inside.run(later("is {{ secrets.KEY }}", scope="workspace"))
    run = inside.run(put(1, key="{{ secrets.KEY }}"), status="failed")
    assert "the key holds a secret" in run["error"]
    ok(inside.api.delete("/secrets/KEY"))
    [shown] = inside.items("/store")
    assert (shown["value"], shown["masked"]) == ("is ***", True)
    assert inside.run(get(scope="workspace"))["state"]["got"] == "is ***"
    engine = create_engine(inside.database_url)
    with engine.connect() as connection:
        rows = [connection.execute(select(table)).all() for table in (key_values, pending_values)]
    engine.dispose()
    assert all(rows) and secret not in repr([list(map(tuple, found)) for found in rows])


def test_people_list_set_and_delete_values(inside):
    inside.run(for_each(list("abc"), put("{{ item }}", key="../{{ item }}")))
    assert [one["key"] for one in inside.items("/store", limit=1)] == ["../a", "../b", "../c"]
    place = {"key": "a/b"}
    made = ok(inside.api.put("/store/value", params=place | {"revision": "new"}, json={"value": [10**20]}))
    assert inside.run(get(key="a/b", scope="workspace"), put(2, key="a/b", scope="workspace"))["state"]["got"] == [
        10**20
    ]
    for method, params, value, status in (
        ("PUT", {"revision": made["revision"]}, 1, 409),
        ("PUT", {"templateId": "nonesuch"}, 1, 404),
        ("PUT", {}, "x" * 600_000, 413),
        ("PUT", {}, None, 422),
        ("DELETE", {}, None, 204),
        ("GET", {}, None, 404),
    ):
        assert (
            inside.api.request(method, "/store/value", params=place | params, json={"value": value}).status_code
            == status
        )
    changes = [(one["action"], one["details"]) for one in inside.items("/audit") if one["subject"] == "store/value"]
    assert changes == [("delete_stored_value", place), ("set_stored_value", place)]
    assert new_workspace(inside).items("/store") == []


def test_a_row_of_an_earlier_release_opens(tmp_path):
    vault = Vault(tmp_path / "key")
    assert Entry.opened(vault, vault.seal(b'[{"a":1},["hidden"]]')) == Entry({"a": 1}, ["hidden"])


def test_a_token_that_a_piece_has_stored_is_not_shown(inside):
    inside.run(put("next", key="page_token"), *(piece_put(key) for key in ("accessToken", "lastPoll")))
    assert stored(inside) == {"page_token": "next", "accessToken": "***", "lastPoll": 1}


def test_the_command_keeps_a_values_type_and_says_when_it_misses_a_pipelines_own(inside):
    name = inside.run(put(1))["templateId"]
    inside.cli("store", "set", "cursor", "500", "-p", name)
    assert f"--pipeline {name}" in inside.cli("store", "set", "cursor", "300").stderr
    assert {one["templateId"]: one["value"] for one in inside.items("/store")} == {name: 500, None: "300"}
