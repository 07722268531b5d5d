"""Pipelines on a real Temporal server, through the API."""

import base64
import json
from concurrent.futures import ThreadPoolExecutor

import httpx2
import psutil
import pytest

from support.servers.mock_server import HANG_UP, MockServer, Reply
from support.shared import shared_cases
from support.simulating import assert_expected
from support.stack import ok
from support.steps import each, fail, for_each, put, script, statuses, step
from support.waiting import wait_for

# The use case that every trigger calls, for the cases that do not start by hand.
START_BY_EVENT = """
import json, sys
from stepwell.app import open_services
from stepwell.control.runs.starting import Start, start_run
from stepwell.settings import Settings
services = open_services(Settings.from_environment())
template, event, input = json.loads(sys.argv[1])
print(services.database.write_now(start_run, services, 'default', template, Start('test', input, event=event))[0].id)
"""


def python(name, expression, value=None, **fields):
    return step(name, "test.python", {"expression": expression, "value": value}, outputKey=name, **fields)


def payloads(history):
    if isinstance(history, dict) and "metadata" in history:
        yield base64.b64decode(history.get("data", ""))
    elif isinstance(history, dict | list):
        for part in history.values() if isinstance(history, dict) else history:
            yield from payloads(part)


@pytest.mark.parametrize("case", shared_cases("cases/scheduling.jsonl"))
def test_scheduling_case(stack, case):
    fields = dict(case["pipeline"])
    template = stack.publish(*fields.pop("steps"), **fields)
    if case["event"] == "manual":
        run = stack.start(template, case["input"])
    else:
        started = stack.python(START_BY_EVENT, json.dumps([template, case["event"], case["input"]]))
        if case["expect"]["status"] == "refused":
            assert f"has no trigger step for '{case['event']}'" in started.stderr
            assert stack.items("/runs", templateId=template) == []
            return
        run = {"id": started.stdout.strip()}
    run = stack.ended(run, None)
    assert_expected(case["expect"], run["status"], statuses(run), run["state"])


class TestFromTheField:
    @pytest.mark.parametrize("in_a_loop", [False, True])
    def test_retries_end(self, stack, tmp_path, in_a_loop):
        failing = script("flaky", "echo >> {{ ledger }}; false", retryPolicy={"maxAttempts": 3, "initialDelayMs": 1})
        ledger = tmp_path / "ledger"
        stack.run(for_each([1], failing) if in_a_loop else failing, input={"ledger": str(ledger)}, status="failed")
        assert ledger.read_text() == "\n" * 3

    def test_concurrency_zero_is_refused(self, stack):
        pipeline = {"id": "stuck", "steps": [for_each([1, 2, 3], put("x", 1), concurrency=0)]}
        refusal = stack.api.post("/templates?publish=true", json=pipeline)
        assert refusal.status_code == 422
        assert refusal.json()["faults"][0]["location"] == ["steps", 0, "concurrency"]

    def test_accents_arrive_unchanged(self, stack):
        text = "café → 日本 🚀"
        echo = step(
            "echo", "pipeline.bashScript", {"script": "echo {{ said }}", "env": {"LANG": "C"}}, outputKey="echo"
        )
        with MockServer() as server:
            send = step("send", "http.request", {"url": server.url, "method": "POST", "body": "{{ echo }}"})
            stack.run(put("said", "<{{ text }}>"), echo, send, input={"text": text})
        assert server.requests[0].body == f"<{text}>".encode()

    @pytest.mark.parametrize(
        "given", [{"input": {"go": False}}, {"input": {"go": "false"}}, {"inputText": {"go": "False"}}, {}]
    )
    def test_false_is_false(self, stack, given):
        template = stack.publish(
            put("ran", 1, when="{{ go }}"), inputs=[{"key": "go", "type": "boolean", "default": False}]
        )
        run = ok(stack.api.post(f"/templates/{template}/runs?wait=60", json=given))
        assert statuses(run) == {"ran": "skipped"}

    def test_a_large_response_is_counted(self, stack):
        rows = python("rows", "[{'n': n, 'text': 'x' * 80} for n in range(50_000)]")
        run = stack.run(rows, put("count", "{{ rows | length }}", when="{{ rows[-1].n > 0 }}"))
        assert run["state"]["count"] == len(run["state"]["rows"]) == 50_000
        assert len(json.dumps(stack.history(run))) < 100_000

    def test_output_over_64_kib_is_handed_on(self, stack):
        loud = script("loud", "head -c 200000 /dev/zero | tr '\\0' x > text; cat text; cat text >&2")
        run = stack.run(loud, script("size", "printf %s {{ loud }} | wc -c", "json"))
        assert run["state"]["size"] == 200_000
        assert stack.logs(run, stepId="loud") == "x" * 400_000

    @pytest.mark.parametrize("how", ["cancel", "timeout"])
    def test_no_process_is_left(self, stack, tmp_path, how):
        mark = tmp_path / "pid"
        waits = script(
            "waits", "sleep 300 & echo $! > {{ mark }}; wait", **({"timeout": "2s"} if how == "timeout" else {})
        )
        run = stack.begin(waits, input={"mark": str(mark)})
        pid = int(wait_for(lambda: mark.exists() and mark.read_text()))
        if how == "cancel":
            stack.cancel(run)
        run = stack.ended(run, "cancelled" if how == "cancel" else "failed")
        assert run["error"] == ("cancelled by admin" if how == "cancel" else "step 'waits' failed: timed out after 2s")
        wait_for(lambda: not psutil.pid_exists(pid) or psutil.Process(pid).status() == psutil.STATUS_ZOMBIE, 10)


class TestUsersBodies:
    def test_settings_are_checked_once_rendered(self, stack):
        run = stack.run(put("word", "seven"), step("add", "test.add", {"x": "{{ word }}"}), status="failed")
        assert run["error"].startswith("step 'add' failed: with.x: Input should be a valid integer")

    def test_an_exception_is_the_steps_error_and_its_traceback_is_in_the_log(self, stack):
        run = stack.run(python("divide", "1 / 0"), status="failed")
        assert run["steps"]["divide"]["error"] == "ZeroDivisionError: division by zero"
        assert "basics.py" in stack.logs(run) and "runner.py" not in stack.logs(run)

    def test_exiting_fails_the_step_and_not_the_worker(self, stack):
        assert "SystemExit(3)" in stack.run(python("exit", "sys.exit(3)"), status="failed")["error"]

    def test_changing_an_argument_changes_nobody_elses(self, stack):
        big = python("big", "list(range(30_000))")
        run = stack.run(big, python("spoil", "value.clear()", "{{ big }}"), put("size", "{{ big | length }}"))
        assert run["state"]["size"] == 30_000

    @pytest.mark.parametrize(
        "slow", [python("s", "[time.sleep(0.01) for _ in range(10**6)]"), step("s", "test.nap", {"seconds": 999})]
    )
    def test_a_timeout_stops_it(self, stack, slow):
        assert (
            stack.run(slow | {"timeout": "200ms"}, status="failed")["error"] == "step 's' failed: timed out after 200ms"
        )

    def test_the_idempotency_key_is_one_for_each_item_and_the_same_for_each_attempt(self, stack):
        keys = python("keys", "context.log(context.idempotency_key) or 1 / (context.attempt - 1)")
        run = stack.run(for_each([1, 2], keys, retryPolicy={"maxAttempts": 2, "initialDelayMs": 1}))
        found = [word for word in stack.logs(run).split() if len(word) == 32 and word.isalnum()]
        assert (len(found), len(set(found))) == (4, 2)

    def test_big_numbers_and_the_order_of_keys_survive(self, stack):
        value = {"z": 2**70 + 1, "a": [1234567890123456789, "\0"]}
        run = stack.run(python("same", "value", "{{ v }}"), input={"v": value})
        assert json.dumps(run["state"]["same"]) == json.dumps(value)


class TestNotIdempotent:
    def test_a_timeout_is_an_unknown_outcome_that_nothing_tolerates(self, stack):
        pay = script(
            "pay", "sleep 99", idempotent=False, timeout="1s", continueOnFail=True, retryPolicy={"maxAttempts": 3}
        )
        run = stack.run(pay, put("after", 1), status="failed")
        assert "outcome unknown: timed out" in run["error"]
        assert (run["steps"]["pay"]["attempts"], statuses(run)["after"]) == (1, "pending")

    def test_a_post_whose_connection_breaks_is_not_sent_again(self, stack):
        with MockServer(HANG_UP) as server:
            post = step("post", "http.request", {"url": server.url, "method": "POST"}, retryPolicy={"maxAttempts": 3})
            assert "outcome unknown" in stack.run(post, status="failed")["error"]
        assert len(server.requests) == 1

    def test_a_clean_failure_follows_the_policy_but_a_bad_output_does_not(self, stack):
        replies = [Reply(status=503), Reply({"id": "not a number"}), Reply({"id": 1})]
        policy = {"maxAttempts": 5, "initialDelayMs": 1}
        schema = {"properties": {"body": {"properties": {"id": {"type": "number"}}}}}
        with MockServer(lambda _: replies.pop(0)) as server:
            post = step(
                "post", "http.request", {"url": server.url, "method": "POST"}, retryPolicy=policy, outputSchema=schema
            )
            assert "outputSchema" in stack.run(post, status="failed")["error"]
        assert len(server.requests) == 2

    def test_it_is_left_to_finish_when_another_branch_fails(self, stack, tmp_path):
        run = stack.begin(
            script("pay", "touch began; until [ -e {{ free }} ]; do sleep 0.05; done; echo paid", idempotent=False),
            script("other", "touch also; sleep 300", after=[]),
            script("wait", "until [ -e began -a -e also ]; do sleep 0.05; done", after=[]),
            fail("fails"),
            input={"free": str(tmp_path / "free")},
        )
        assert statuses(stack.until(run, "cancelled", "other"))["pay"] == "running"
        (tmp_path / "free").touch()
        assert stack.ended(run, "failed")["state"]["pay"] == "paid"


@pytest.mark.parametrize("idempotent", [True, False])
def test_a_step_whose_queue_has_no_worker_times_out(stack, idempotent):
    stranded = script("stranded", "true", queue="nobody", timeout="300ms", idempotent=idempotent, continueOnFail=True)
    errors = stack.run(stranded)["state"]["_stepErrors"]
    assert errors == {"stranded": "timed out after 300ms, waiting for a worker on the queue 'nobody'"}


class TestDirectory:
    def test_files_are_copied_in_and_artifacts_can_be_downloaded(self, stack):
        build = script("build", "mkdir out; ./bin/tool > 'out/é 1.txt'", artifacts=["out/*.txt"])
        pipeline = {
            "id": "with-files",
            "files": ["bin/*"],
            "steps": [build, script("spoil", "echo spoilt > out/*.txt")],
        }
        tool = "bin/tool", b"#!/bin/sh\necho made", "application/x-executable"
        ok(stack.api.post("/templates?publish=true", files=[("pipeline", json.dumps(pipeline)), ("files", tool)]))
        run = stack.ended(stack.start("with-files"))
        assert stack.items(f"/runs/{run['id']}/artifacts") == [{"name": "out/é 1.txt", "size": 5, "stepId": "build"}]
        download = stack.api.get(f"/runs/{run['id']}/artifacts/out/é 1.txt")
        assert (download.content, download.headers["content-type"]) == (b"made\n", "application/octet-stream")
        assert stack.api.get(f"/runs/{run['id']}/artifacts/..%2F..%2Ftoken").status_code == 404

    def test_a_link_out_of_the_directory_is_no_artifact(self, stack, tmp_path):
        (tmp_path / "private").write_text("mine")
        link = script("link", "ln -s {{ target }} leak", artifacts=["*"])
        run = stack.run(link, input={"target": str(tmp_path / "private")}, status="failed")
        assert "outside the run's directory" in run["error"]

    @pytest.mark.parametrize("name", ["../escape", "/escape", "a/../../b", "."])
    def test_a_file_cannot_be_put_outside(self, stack, name):
        pipeline = json.dumps({"id": "escapes", "steps": [put("x", 1)]})
        refusal = stack.api.post("/templates?publish=true", files=[("pipeline", pipeline), ("files", (name, b""))])
        assert (refusal.status_code, "plain path" in refusal.text) == (422, True)

    def test_scripts_get_the_callers_pass_env_and_history_does_not(self, stack):
        seen = script("seen", 'echo "$WANTED ${OTHER-unset} ${STEPWELL_HOME-unset}"')
        digest = stack.unlisted("file", seen, passEnv=["WANTED"])
        run = stack.ended(stack.start("file", digest=digest, env={"WANTED": "from-the-caller", "OTHER": "no"}))
        assert run["state"]["seen"] == "from-the-caller unset unset"
        assert not any(b"from-the-caller" in payload for payload in payloads(stack.history(run)))


class TestStarting:
    def test_a_disabled_template_answers_409_before_its_input_is_checked(self, stack):
        template = stack.publish(put("x", 1), inputs=[{"key": "needed", "required": True}])
        refusal = stack.api.post(f"/templates/{template}/runs")
        assert (refusal.status_code, refusal.json()["detail"]) == (422, "The input 'needed' is required.")
        ok(stack.api.patch(f"/templates/{template}", json={"enabled": False}))
        assert stack.api.post(f"/templates/{template}/runs").status_code == 409
        assert stack.items("/runs", templateId=template) == []

    def test_a_dedupe_key_starts_one_run_also_at_once_and_after_it_has_ended(self, stack):
        template = stack.publish(put("x", 1))
        with ThreadPoolExecutor(8) as pool:
            runs = list(pool.map(lambda _: stack.start(template, dedupeKey="order-7"), range(8)))
        stack.ended(runs[0])
        assert {run["id"] for run in [*runs, stack.start(template, dedupeKey="order-7")]} == {runs[0]["id"]}

    @pytest.mark.parametrize(
        ("body", "status", "cause"),
        [
            (b'{"input": {"x": NaN}}', 400, "JSON"),
            (b'{"input": {"x": "\\ud800"}}', 400, "JSON"),
            (b'{"input": {"x": ' + b"[" * 200 + b"]" * 200 + b"}}", 400, "limit of 100 levels"),
            (b'{"inputs": {}}', 422, "inputs"),
            (b'{"input": {"x": "' + b"x" * 26 * 2**20 + b'"}}', 413, "25 MB"),
        ],
        ids=["nan", "surrogate", "deep", "misspelt", "large"],
    )
    def test_a_bad_request_is_refused_with_its_cause(self, stack, body, status, cause):
        refusal = stack.api.post(f"/templates/{stack.publish(put('x', 1))}/runs", content=body)
        assert (refusal.status_code, refusal.headers["content-type"]) == (status, "application/problem+json")
        assert cause in refusal.json()["detail"]

    def test_a_large_input_stays_out_of_history(self, stack):
        run = stack.run(put("size", "{{ text | length }}"), input={"text": "x" * 5_000_000})
        assert (run["state"]["size"], len(run["input"]["text"])) == (5_000_000, 5_000_000)
        assert sum(map(len, payloads(stack.history(run)))) < 20_000

    def test_a_token_is_required(self, stack):
        assert httpx2.get(f"{stack.url}/api/workspaces/default/runs", trust_env=False).status_code == 401
        assert stack.client("wrong").get("/runs").status_code == 401


def test_temporal_shows_the_template_and_the_steps(stack):
    steps = script("build", "true # the-script"), each("check", ["a"], step("lint", "test.add", {"x": 1}))
    run = stack.run(*steps, id="labelled", name="Build and check")
    events = stack.history(run)["events"]
    labels = [label for event in events for label in payloads(event.get("userMetadata", {}).get("summary"))]
    assert [label for label in labels if label] == [b'"Build and check"', b'"build"', b'"check"', b'"check[0].lint"']
    assert not any(b"the-script" in payload for payload in payloads(events[0]))
    query = "StepwellTemplate = 'labelled' AND StepwellWorkspace = 'default'"
    wait_for(lambda: run["id"] in stack.temporal("workflow", "list", "--query", query))
