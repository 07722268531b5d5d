"""Whose environment `passEnv` reads."""

from contextlib import closing

import pytest

from support.stack import Stack, ok
from support.steps import script, step

SHOW = script("seen", 'echo "${REGION-unset} ${ZONE-unset}"')
NAMES = ["REGION", "ZONE"]


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    """Only its worker has the variables."""
    with closing(Stack(tmp_path_factory.mktemp("worker"), REGION="worker", ZONE="a")) as own:
        own.up()
        del own.env["REGION"], own.env["ZONE"]
        yield own


def test_a_published_pipeline_gets_the_workers_whatever_the_shell_has(live):
    live.stack.publish(SHOW, id="show", passEnv=NAMES)
    bare, typed = live("run", "show"), live("run", "show", REGION="shell")
    assert bare.out == typed.out == "seen: worker a\n"
    assert "REGION" in typed.err and "worker" in typed.err and "passEnv" not in bare.err


def test_a_retry_of_a_published_pipeline_gets_the_workers(live):
    failed = live.stack.run(script("ready", f"test -e {live.folder}/ready"), SHOW, passEnv=NAMES, status="failed")
    assert live.stack.retry(failed, env={"REGION": "caller"}).status_code == 422
    (live.folder / "ready").touch()
    assert live("runs", "retry", failed["id"], "--json", REGION="shell").json["state"]["seen"] == "worker a"


def test_the_api_refuses_values_for_a_published_pipeline(stack):
    template = stack.publish(SHOW, passEnv=NAMES)
    refusal = stack.api.post(f"/templates/{template}/runs", json={"env": {"REGION": "caller"}})
    assert (refusal.status_code, "from the worker" in refusal.text) == (422, True)
    assert stack.items("/runs", templateId=template) == []
    assert stack.ended(stack.start(template, env={}))["state"]["seen"] == "worker a"


def test_the_python_client_gets_the_workers(stack):
    template = stack.publish(SHOW, passEnv=NAMES)
    code = "import os, stepwell; os.environ['REGION'] = 'python'; print(stepwell.Client().run(%r)['state']['seen'])"
    assert stack.python(code % template).stdout == "worker a\n"


def test_a_file_gets_the_shells_and_its_published_child_the_workers(live):
    live.stack.publish(SHOW, id="show", passEnv=NAMES)
    child = step("child", "flow.callPipeline", {"templateId": "show"}, outputKey="child")
    state = live("run", live.write("caller", SHOW, child, passEnv=NAMES), "--json", REGION="shell").json["state"]
    assert state == {"seen": "shell unset", "child": {"seen": "worker a"}}


def test_a_retry_of_a_file_keeps_the_values_that_the_shell_no_longer_has(live):
    path = live.write("late", script("ready", f"test -e {live.folder}/ready"), SHOW, passEnv=NAMES)
    failed = live("run", path, status=1, REGION="first", ZONE="first")
    (live.folder / "ready").touch()
    assert live("runs", "retry", failed.run_id, "--json", ZONE="second").json["state"]["seen"] == "first second"


def test_a_test_run_that_sends_no_values_gets_the_workers(stack):
    run = ok(stack.api.post("/templates/t/runs", json={"digest": stack.unlisted("t", SHOW, passEnv=NAMES)}))
    assert stack.ended(run)["state"]["seen"] == "worker a"


def test_a_temporary_stack_has_the_environment_of_the_command_that_started_it(home):
    home("publish", home.write("show", SHOW, passEnv=NAMES))
    first = home.start("run", home.write("held", home.held()), REGION="first").says(": run ")
    second = home("run", "show", REGION="second", ZONE="second")
    assert second.out == "seen: first unset\n"
    assert "temporary stack" in second.err
    home.free()
    first.ends()
