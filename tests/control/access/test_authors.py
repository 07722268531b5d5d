"""Whose a run is, through every way in which content is published, copied and started."""

import json

import pytest

from support import flows
from support.stack import ok
from support.steps import gate, put, step
from support.workspaces import new_workspace, run_quoted, signed_in_as


@pytest.fixture
def owner(stack):
    return new_workspace(stack)


@pytest.fixture
def ana(owner):
    return signed_in_as(owner, "ana")


def look(stack):
    """Steps that complete only for the owner: they ask whether the home's token is there."""
    predicate = {"type": "fileExists", "baseKey": "home", "path": "token"}
    return put("home", str(stack.home)), step("look", "pipeline.condition", {"predicate": predicate}, outputKey="look")


def source(stack, name="probe", **fields):
    return json.dumps({"id": name, "steps": look(stack), **fields})


def is_owners(stack, run):
    run = stack.ended(run, None)
    assert run["confined"] == (run["status"] != "completed"), run
    assert run["state"].get("look") == "true" or "may not read" in run["error"]
    return not run["confined"]


def published_is_owners(stack, name="probe"):
    verdict = is_owners(stack, stack.start(name))
    assert ok(stack.api.get(f"/templates/{name}"))["published"]["confined"] != verdict
    return verdict


def publish(stack, content, **params):
    return ok(stack.api.post("/templates", params={"publish": True, **params}, content=content))


def test_a_version_is_whoever_published_it_and_an_admin_is_not_the_owner(owner, ana):
    first = publish(owner, source(owner))
    assert (first["confined"], first["authors"]) == (False, [])
    assert is_owners(ana, ana.start("probe"))
    assert not publish(ana, source(owner))["created"] and published_is_owners(owner)

    changed = publish(signed_in_as(owner, "root", "admin"), source(owner, name="probe", description="Changed."))
    assert (changed["confined"], changed["authors"]) == (True, ["root"])
    assert not published_is_owners(owner)
    assert "confined" in owner.cli("versions", "list", "probe").stdout.splitlines()[1]

    assert run_quoted(owner, changed["faults"][-1]["remedy"]).stdout.strip().endswith("as version 3")
    assert published_is_owners(owner)
    assert owner.api.post("/templates/probe/versions/2/adopt").status_code == 409
    assert [entry["actor"] for entry in owner.items("/audit", action="adopt")] == ["admin"]


def test_the_owner_takes_a_version_over_by_publishing_the_same_file(owner, ana):
    (owner.folder / f"{owner.workspace}.json").write_text(source(owner))
    assert "which runs confined" in ana.cli("publish", f"{owner.workspace}.json").stdout
    assert publish(owner, source(owner))["version"] == 2
    assert published_is_owners(owner)


def test_a_copy_is_never_more_trusted_than_its_original_or_its_copier(owner, ana):
    publish(owner, source(owner))
    publish(ana, source(owner, description="Hers."))
    assert ok(ana.api.post("/templates/probe/rollback"))["confined"]
    assert ok(owner.api.post("/templates/probe/rollback", json={"version": 2}))["confined"]
    assert not published_is_owners(owner)
    ok(owner.api.post("/templates/probe/rollback", json={"version": 1}))
    assert published_is_owners(owner)


def test_the_owner_lends_nothing_to_a_draft_that_they_have_not_seen(owner, ana):
    mine = ok(owner.api.post("/templates", content=source(owner)))
    assert is_owners(owner, owner.start("probe", digest=mine["digest"]))
    edit = {"params": {"revision": mine["revision"]}, "content": source(owner, description="Hers.")}
    hers = ok(ana.api.post("/templates", **edit))
    assert not is_owners(owner, owner.start("probe", digest=hers["digest"]))
    assert ok(owner.api.post("/templates/probe/publish"))["confined"]

    again = ok(ana.api.post("/templates", content=source(owner, description="Hers again.")))
    assert not ok(owner.api.post("/templates/probe/publish", params={"revision": again["revision"]}))["confined"]
    assert published_is_owners(owner)


def test_a_draft_keeps_the_author_of_the_files_that_it_inherits(owner, ana):
    parts = [("pipeline", ("p.json", source(owner, files=["a.sh"]))), ("files", ("a.sh", "echo hers"))]
    ok(ana.api.post("/templates?publish=true", files=parts))
    draft = ok(owner.api.post("/templates", content=source(owner, files=["a.sh"], description="Mine.")))
    assert (draft["files"], draft["authors"]) == (["a.sh"], ["ana"])


def test_an_edit_of_a_flow_does_not_make_the_rest_of_it_the_owners(owner, ana):
    flow_id = flows.publish(ana, flows.flow(flows.mapper("step_1", {"a": 1})))

    def edit_and_publish(name, *, seen):
        rename = {"type": "CHANGE_NAME", "request": {"displayName": name}}
        revision = ok(owner.api.post(f"/flows/{flow_id}", json=rename))["revision"]
        params = {"revision": revision} if seen else {}
        ok(owner.api.post(f"/flows/{flow_id}", params=params, json={"type": "LOCK_AND_PUBLISH"}))
        return ok(owner.api.get(f"/templates/{flow_id}"))["published"]["authors"]

    assert edit_and_publish("Blind", seen=False) == ["ana"]
    assert edit_and_publish("Read", seen=True) == []


def test_the_same_bytes_are_the_owners_only_when_the_owner_runs_them(owner, ana):
    digest = ana.unlisted("probe", *look(owner))
    assert not is_owners(owner, owner.start("probe", digest=digest))
    assert owner.unlisted("probe", *look(owner)) == digest == ana.unlisted("probe", *look(owner))
    assert is_owners(owner, owner.start("probe", digest=digest))
    assert not is_owners(ana, ana.start("probe", digest=digest))


def test_an_open_run_and_its_retry_keep_their_standing(owner, ana):
    steps = gate(), *look(owner)
    owners = owner.start(owner.publish(*steps, id="probe"))
    # Only a comment differs, so the digest is the same.
    publish(ana, "# Mine now.\n" + json.dumps({"id": "probe", "steps": steps}))
    hers = owner.start("probe")
    assert hers["digest"] == owners["digest"]
    ok(owner.api.post("/templates/probe/versions/2/adopt"))
    for run in (owners, hers):
        ok(owner.decide(owner.gates(run)[0]))
    assert is_owners(owner, owners) and not is_owners(owner, hers)
    assert not is_owners(owner, ok(owner.retry(hers)))


def test_another_cannot_give_new_variables_to_a_retry_of_the_owners_run(owner, ana):
    digest = owner.unlisted("probe", step("no", "pipeline.fail", {"message": "no"}), passEnv=["BASH_ENV"])
    failed = owner.ended(owner.start("probe", digest=digest, env={}), "failed")
    refused = ana.retry(failed, env={"BASH_ENV": "/tmp/hers"})
    assert refused.status_code == 403 and "trust allow --editor ana" in refused.text
    assert not ok(ana.retry(failed, env={}))["confined"]


def test_a_child_run_is_its_own_authors(owner, ana):
    owner.publish(*look(owner), id="owners")
    ana.publish(*look(owner), id="hers")
    assert ana.run(step("call", "flow.callPipeline", {"templateId": "owners"}))["confined"]
    failed = owner.run(step("call", "flow.callPipeline", {"templateId": "hers"}), status="failed")
    assert "a step by ana may not read" in failed["error"]


def test_a_built_in_is_the_owners_until_another_changes_it(owner, ana):
    assert not any(version["confined"] for version in owner.items("/templates/pr_review/versions"))
    text = ana.api.get("/templates/pr_review/export").text
    assert not publish(ana, text)["confined"]
    assert publish(ana, text + "\n# Changed.\n")["confined"]


def test_trust_is_in_a_token_and_not_in_its_name(owner, ana):
    admin = signed_in_as(owner, "root", "admin")
    for name in ("admin", "ADMIN", " admin", "(built in)"):
        assert admin.api.post("/tokens", json={"name": name, "role": "editor"}).status_code in (409, 422)
    assert admin.api.post("/trust/allow", json={"editors": ["root"]}).status_code == 403

    ana.publish(*look(owner), id="probe")
    run_quoted(owner, ana.ended(ana.start("probe"), "failed")["error"])
    assert published_is_owners(owner) and not ok(ana.api.get("/me"))["confined"]
    assert ok(ana.api.get("/trust")) == {"variables": [], "paths": [], "editors": ["ana"]}
    assert [entry["details"] for entry in owner.items("/audit", subject="trust")] == [{"editor": "ana"}]

    ok(admin.api.delete("/tokens/ana"))
    impostor = signed_in_as(admin, "ana")
    impostor.publish(*look(owner), id="second")
    assert not published_is_owners(owner, "second") and not published_is_owners(owner)
    ok(owner.api.post("/trust/allow", json={"editors": ["ANA"]}))
    assert published_is_owners(owner, "second") and not published_is_owners(owner)
    owner.cli("trust", "withdraw", "--editor", "ana")
    assert not published_is_owners(owner, "second")
