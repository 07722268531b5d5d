"""An editor tries each way to this stack's token, environment and Temporal, and the owner's same step still works."""

import json
import os
from pathlib import Path

import pytest

from stepwell.activities.artifacts import _opened
from stepwell.engine.errors import StepError
from support import flows
from support.repos import new_repo
from support.servers.mock_server import MockServer, Reply
from support.stack import ok
from support.steps import put, script, step
from support.workspaces import new_workspace, run_quoted, set_secret, signed_in_as


@pytest.fixture
def owner(stack):
    return new_workspace(stack)


@pytest.fixture
def ana(owner):
    return signed_in_as(owner, "ana")


@pytest.fixture(scope="module")
def ui_port(stack):
    return int(stack.addresses["temporalUiUrl"].rpartition(":")[2])


def errors_of(stack, *steps):
    """Runs them side by side."""
    run = stack.run(*({**one, "after": [], "continueOnFail": True} for one in steps), status=None)
    return {name: about["error"] for name, about in run["steps"].items()}


def exists(name, base, path):
    predicate = {"type": "fileExists", "baseKey": f"{name}_base", "path": path}
    return put(f"{name}_base", str(base)), step(name, "pipeline.condition", {"predicate": predicate}, outputKey=name)


def test_pass_env_gives_others_only_the_variables_that_the_owner_lists(owner, ana):
    shows, fields = script("got", "echo $STEPWELL_BODIES"), {"passEnv": ["STEPWELL_BODIES"]}
    value = owner.env["STEPWELL_BODIES"]
    assert owner.run(shows, **fields)["state"]["got"] == value

    refused = ana.api.post("/templates?publish=true", content=json.dumps({"id": "p", "steps": [shows], **fields}))
    assert refused.status_code == 422
    digest = ana.unlisted("p", shows, **fields)
    assert "has not listed for what ana wrote" in ana.ended(ana.start("p", digest=digest), "failed")["error"]
    assert ana.ended(ana.start("p", digest=digest, env={"STEPWELL_BODIES": "hers"}))["state"]["got"] == "hers"

    run_quoted(owner, refused.json()["faults"][0]["remedy"])
    assert ana.ended(ana.start(ana.publish(shows, id="p", **fields)))["state"]["got"] == value
    ok(owner.api.post("/trust/withdraw", json={"variables": ["STEPWELL_BODIES"]}))
    assert "has not listed" in ana.ended(ana.start("p"), "failed")["error"]


@pytest.mark.parametrize(
    ("route", "change", "cause"),
    [
        ("allow", {"variables": ["STEPWELL_SECRET_KEY"]}, "can act as the owner"),
        ("allow", {"paths": ["/"]}, "Stepwell's home"),
        ("allow", {"paths": ["HOME/runs/../token"]}, "Stepwell's home"),
        ("allow", {"paths": ["relative"]}, "paths"),
        ("allow", {"variables": ["FINE"], "editors": ["nobody"]}, "no token named"),
        ("allow", {}, "at least one"),
        ("withdraw", {"variables": ["NEVER"]}, "not on the list"),
    ],
)
def test_a_change_that_cannot_be_meant_changes_nothing(stack, route, change, cause):
    answer = stack.api.post(f"/trust/{route}", content=json.dumps(change).replace("HOME", str(stack.home)))
    assert answer.is_client_error and cause in answer.text
    assert not any(ok(stack.api.get("/trust")).values())


def test_a_script_reads_neither_the_token_nor_the_key_nor_the_workers_environment(owner, ana):
    set_secret(owner, "MAKES_THE_KEY", "so that it exists")
    files = f"{owner.home}/token", f"{owner.home}/secret.key", f"/proc/{owner.addresses['pid']}/environ"
    reads = script("got", f"for file in {' '.join(files)}; do test -r $file && echo yes || echo no; done", "lines")
    assert (owner.run(reads)["state"]["got"], ana.run(reads)["state"]["got"]) == (["yes"] * 3, ["no"] * 3)


def test_a_file_test_stays_in_the_runs_directory_and_the_listed_paths(owner, ana, tmp_path):
    (tmp_path / "there").touch()
    (tmp_path / "link").symlink_to(owner.home)
    assert owner.run(*exists("a", tmp_path, "link/token"))["state"]["a"] == "true"
    error = ana.run(*exists("a", tmp_path, "there"), status="failed")["error"]
    run_quoted(owner, error)
    assert ana.run(*exists("a", tmp_path, "there"))["state"]["a"] == "true"
    for base, path in (
        (tmp_path, "link/token"),
        (tmp_path, "link/none"),
        ("../..", "token"),
        ("/proc/self", "environ"),
    ):
        assert "may not read" in ana.run(*exists("a", base, path), status="failed")["error"]
    planted = script("plant", f"ln -s {owner.home} link; touch own")
    run = ana.run(planted, *exists("own", ".", "own"), *exists("a", ".", "link/token"), status="failed")
    assert run["state"]["own"] == "true" and "may not read" in run["error"]


def test_an_artifact_is_not_fetched_through_a_link(owner, ana):
    plant = f"ln -s {owner.home} home; ln -s {owner.home}/token file"
    for glob, link in (("file", "file"), ("home", "home"), ("home/tok*", "home")):
        run = ana.run(script("plant", plant, artifacts=[glob]), status="failed")
        assert f"the artifact {link} is a link" in run["error"]
        assert ana.items(f"/runs/{run['id']}/artifacts") == []


def test_an_artifact_that_is_swapped_once_found_is_not_read(tmp_path):
    (outside := tmp_path / "outside").mkdir()
    (outside / "key").write_text("private")
    (directory := tmp_path / "run").mkdir()
    (directory / "folder").symlink_to(outside)
    (directory / "key").symlink_to(outside / "key")
    os.mkfifo(directory / "pipe")
    for name in ("folder/key", "key", "pipe"):
        with pytest.raises(StepError, match=name), _opened(directory, Path(name), name):
            pass


def test_no_request_of_an_editors_reaches_temporal(owner, ana, ui_port):
    hosts = "127.0.0.1", "localhost", "LOCALHOST.", "2130706433", "0x7f.1", "[::ffff:127.0.0.1]", "a@127.0.0.1"
    grpc = f"http://{owner.addresses['temporalAddress']}"
    with MockServer() as elsewhere, MockServer(Reply(b"", 302, {"Location": f"http://localhost:{ui_port}/"})) as hop:
        urls = [*(f"http://{host}:{ui_port}/" for host in hosts), f"http://127.0.0.1:0{ui_port}/", grpc, hop.url]
        gets = [step(f"get_{at}", "http.request", {"url": url}) for at, url in enumerate(urls)]
        errors = errors_of(ana, *gets, step("fine", "http.request", {"url": elsewhere.url}))
        assert errors.pop("fine") is None
        assert all("a step by ana may not reach port" in error for error in errors.values()), errors
        assert not any(errors_of(owner, gets[0], gets[-1]).values())

        send = flows.piece("step_1", "http", "send_request", {"method": "GET", "url": hop.url})
        assert "may not reach port" in flows.run_flow(ana, send, status="failed")["error"]
        assert flows.outputs(flows.run_flow(owner, send))["step_1"]["status"] == 200


def test_no_address_in_a_secret_reaches_temporal(owner, ui_port):
    admin, url = signed_in_as(owner, "root", "admin"), f"http://127.0.0.1:{ui_port}/api"
    set_secret(admin, "login", json.dumps({"type": "OAUTH2", "token_url": url, "client_id": "a", "refresh_token": "b"}))
    reads = flows.mapper("step_1", {"token": "{{connections['login'].access_token}}"})
    assert "which is Temporal's" in flows.run_flow(owner, reads, status="failed")["error"]
    set_secret(admin, "GITHUB_TOKEN", "a-made-up-token")
    ok(admin.api.patch("/github", json={"apiUrl": url}))
    asks = step("ask", "github.comment", {"repo": "acme/app", "number": 1, "body": "Hello"})
    assert "which is Temporal's" in owner.run(asks, status="failed")["error"]


def test_only_the_owner_registers_a_repository_of_the_machine_or_of_its_logins(owner, ana, tmp_path):
    local = str(new_repo(tmp_path / "app", {"a.txt": "a"}))
    sources = [{"localPath": local}, *({"cloneUrl": url} for url in (local, f"file://{local}", "git@localhost:a.git"))]
    for source in (*sources, {"cloneUrl": "ssh://localhost/a.git"}):
        refused = ana.api.put("/repos/app", json=source)
        assert refused.status_code == 403 and "trust allow --editor ana" in refused.text
    ok(owner.api.put("/repos/app", json=sources[0]))
    assert ana.api.put("/repos/app", json={"cloneUrl": "https://localhost/a.git"}).status_code == 403
    assert ana.api.delete("/repos/app").status_code == 403
    ok(ana.api.put("/repos/hers", json={"cloneUrl": "https://localhost/a.git"}))
    ok(ana.api.delete("/repos/hers"))


def test_only_the_owner_points_a_pipeline_of_the_owners_at_a_path(owner, ana, tmp_path):
    local = str(new_repo(tmp_path / "app", {"a.py": "def private(): ..."}))
    index, repo = step("index", "code.index"), {"key": "repo", "type": "repo"}
    name = owner.publish(index, inputs=[repo], triggers=[{"type": "event", "event": "look"}])
    owner.ended(owner.start(name, {"repo": local}))
    for path in (local, f" {local}@main", "~/app", f"../../../../../../../../..{local}"):
        refused = ana.api.post(f"/templates/{name}/runs", json={"input": {"repo": path}})
        assert refused.status_code == 403 and "repos add" in refused.text
    call = step("call", "flow.callPipeline", {"templateId": name, "input": {"repo": local}})
    assert "only the owner may give" in ana.run(call, status="failed")["error"]
    ok(ana.api.post("/events", json={"event": "look", "payload": {"repo": local}}))
    assert [firing["outcome"] for firing in owner.items("/firings", templateId=name)] == ["refused"]
    assert "may not read" in ana.run(index, inputs=[repo | {"default": local}], status="failed")["error"]

    owner.run(call)
    ana.ended(ana.start(owner.publish(index, inputs=[repo | {"default": local}])))
    ok(owner.api.put("/repos/app", json={"localPath": local}))
    ana.ended(ana.start(name, {"repo": "app"}))
