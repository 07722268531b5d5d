"""A secret reaches the steps that need it, whole, and is nowhere else in clear."""

import base64
import json

import pytest
from cryptography.fernet import Fernet

from support.leaks import digest, histories, places_with, sha, stored
from support.stack import ok
from support.steps import each, fail, for_each, gate, put, script, step
from support.workspaces import new_workspace, set_secret

SECRETS = {
    "KEY": "qz7-Wk93mPx41Lr",
    "ODD": "pa\"ss\\w0rd é&'$(Vb27nQ8s)",
    "PEM": "-----BEGIN TEST KEY-----\nMIIEvQIBADANBgkqhkiG9w0B\nAQEFAASCBKcwggSjAgEAAoIB\n-----END TEST KEY-----\n",
    "PIN": "73914628055",
}
# What any spelling of each must hold.
TRACES = ["Wk93mPx41Lr", "Vb27nQ8s", "MIIEvQIBADANBgkq", "AQEFAASCBKcwggSj", "73914628055"]
ALL = {name: f"{{{{ secrets.{name} }}}}" for name in SECRETS}


def python(name, expression, value=None, **fields):
    return step(name, "test.python", {"expression": expression, "value": value}, outputKey=name, **fields)


def shown(inside, runs):
    for run in runs:
        nodes = [ok(inside.api.get(f"/runs/{node['runId']}/nodes/{node['seq']}")) for node in inside.tree(run)]
        yield f"the views of {run['templateId']}", json.dumps([inside.get(run), nodes, inside.logs(run)]).encode()


@pytest.fixture(scope="module")
def inside(stack):
    inside = new_workspace(stack)
    for name, value in SECRETS.items():
        set_secret(inside, name, value)
    return inside


@pytest.fixture
def leaks(inside):
    """Says where the secrets can be found, looking also at the histories and views of the test's own runs."""
    earlier = {run["id"] for run in inside.items("/runs")}

    def find(traces=TRACES):
        runs = [run for run in inside.items("/runs") if run["id"] not in earlier]
        return places_with(traces, histories(inside, runs), stored(inside), shown(inside, runs))

    return find


def test_the_search_finds_a_value_that_is_no_secret(inside, leaks):
    inside.run(script("a", "echo plain-$((6 * 7))-value"))
    places = " ".join(place for place, _ in leaks(["plain-42-value"]))
    assert all(kind in places for kind in ("payloads", "views", "table nodes", "temporal"))


def test_outputs_are_masked_and_the_next_step_gets_them_whole(inside, leaks):
    run = inside.run(
        put("all", ALL),
        script("echoed", "echo token={{ all.KEY }}; echo {{ secrets.PEM }} >&2; echo {{ all.ODD }}"),
        script("number", "echo {{ secrets.PIN }}", "json"),
        script("lines", "printf %s {{ secrets.PEM }}", "lines"),
        python("keyed", "{context.secret('KEY'): 'x' * 200_000 + context.secret('ODD')}"),
        put("merged", ["{{ secrets.KEY }}"], outputKey="lines", reducer="mergeLists"),
        put("sum", 1, outputKey="number", reducer="sum"),
        put("guarded", True, when="{{ all.KEY == secrets.KEY and keyed[all.KEY].endswith(all.ODD) }}"),
        digest("pem", "all.PEM"),
        digest("joined", "lines | join(',')"),
        digest("next", "number"),
    )
    state = run["state"]
    assert (state["all"], state["echoed"]) == (dict.fromkeys(SECRETS, "***"), "token=***\n***")
    assert (state["keyed"], state["guarded"]) == ({"***": "x" * 200_000 + "***"}, True)
    assert (state["pem"], state["next"]) == (sha(SECRETS["PEM"]), sha(str(int(SECRETS["PIN"]) + 1)))
    assert state["joined"] == sha(",".join([*SECRETS["PEM"].splitlines(), SECRETS["KEY"]]))
    assert leaks() == []


def test_logs_are_masked_however_the_secret_is_split_or_spelt(inside, leaks):
    trickle = "[(context.write('stdout', letter), time.sleep(0.001)) for letter in value] and None"
    run = inside.run(
        python("trickled", trickle, "<{{ secrets.PEM }}|{{ secrets.KEY }}>"),
        script("split", 'k={{ secrets.KEY }}; printf %s "${k:0:2}"; sleep 0.2; echo "${k:2}"'),
        script("traced", "set -x; true {{ secrets.ODD }} {{ secrets.PEM }}; printf '%q\\n' {{ secrets.ODD }}"),
        script("crlf", "printf %s {{ secrets.PEM }} | sed 's/^/  > /; s/$/\\r/'"),
        script("basic", "for user in a ab abc; do echo $user:{{ secrets.KEY }} | base64; done"),
        python("spelt", "context.log(repr(value) + ascii(value) + __import__('json').dumps(value))", ALL),
        python("progress", "context.progress(1, 2, value)", ALL["KEY"]),
    )
    assert inside.logs(run, stepId="trickled") == "<***|***>"
    assert inside.logs(run, stepId="split") == "***\n"
    assert run["state"]["basic"].count("***") == 3
    assert leaks() == []


def test_a_json_secret_stays_masked_when_it_is_respaced_taken_apart_or_wrapped(inside, leaks):
    key = "pk-Hs62Lq0vTn85Yc31Xe"
    set_secret(inside, "ACCOUNT", json.dumps({"type": "service_account", "private_key": key}))
    run = inside.run(
        script("spaced", "echo {{ secrets.ACCOUNT }} | sed 's/, /,\\n  /'"),
        put("part", "{{ (secrets.ACCOUNT | fromjson).private_key }}"),
        put("kind", "{{ (secrets.ACCOUNT | fromjson).type }}"),
        digest("whole", "part"),
        script("folded", "printf '%47s%s' '' {{ part }} | base64 | while read l; do echo $l; sleep 0.1; done", "lines"),
    )
    state = run["state"]
    assert (state["part"], state["kind"], state["whole"]) == ("***", "service_account", sha(key))
    lines = base64.encodebytes(f"{'':47}{key}".encode()).decode().split()
    assert leaks([key, lines[0][-12:], lines[1][:12]]) == []


def test_errors_are_masked_through_attempts_finally_and_a_retry(inside, leaks, tmp_path):
    tolerated, again = {"continueOnFail": True}, {"maxAttempts": 2, "initialDelayMs": 1}
    counts = inside.publish(put("a", 1), inputs=[{"key": "n", "type": "number"}])
    run = inside.run(
        put("all", ALL),
        fail("said", "bad {{ secrets.PEM }} {{ secrets.ODD }}", **tolerated),
        script("exited", "echo {{ all.KEY }} {{ all.PEM }} >&2; exit 3", retryPolicy=again, **tolerated),
        script("unparsed", "echo {{ secrets.ODD }}", "json", **tolerated),
        python("raised", "int(value)", ALL["ODD"], **tolerated),
        python("keyed", "{}[value]", ALL["PEM"], **tolerated),
        step("typed", "test.add", {"x": ALL["KEY"]}, **tolerated),
        put("checked", ALL["ODD"], outputSchema={"type": "integer"}, **tolerated),
        put("counted", "{{ secrets.PEM | int }}", **tolerated),
        step("refused", "flow.callPipeline", {"templateId": counts, "input": {"n": ALL["PEM"]}}, **tolerated),
        put("looked", "{{ all[secrets.ODD] }}", **tolerated),
        put("guarded", 1, when=ALL["PEM"], **tolerated),
        for_each(ALL["KEY"], put("looped", 1), **tolerated),
        step("routed", "pipeline.condition", {"switch": ALL["KEY"], "cases": ["a"]}, kind="router", **tolerated),
        step("slept", "flow.sleep", {"duration": ALL["ODD"]}, **tolerated),
        step("called", "flow.callPipeline", {"templateId": ALL["KEY"]}, **tolerated),
        *(
            fail(f"cut{size}", f"{{{{ 'x' * {size} }}}}{{{{ secrets.PEM }}}}{{{{ 'y' * 9000 }}}}", **tolerated)
            for size in (950, 1950, 3950)
        ),
        script("once", f"test -e {tmp_path}/mended || {{ echo {{{{ all.KEY }}}} >&2; exit 1; }}"),
        digest("whole", "all.ODD"),
        finally_=[put("told", "{{ run.error }}")],
        status="failed",
    )
    assert run["steps"]["said"]["error"] == "bad *** ***"
    assert len(run["state"]["_stepErrors"]) == 18 and "***" in run["state"]["told"]
    (tmp_path / "mended").touch()
    assert inside.ended(ok(inside.retry(run, from_="once")))["state"]["whole"] == sha(SECRETS["ODD"])
    assert leaks() == []


def test_loops_child_runs_gates_and_events_keep_a_secret(inside, leaks):
    child = inside.publish(
        digest("got", "given"), put("back", "{{ given }}"), inputs=[{"key": "given"}], concurrencyKey="{{ given }}"
    )
    inside.publish(put("heard", "{{ input }}"), id="hears", triggers=[{"type": "event", "event": "told"}])
    run = inside.begin(
        put("list", list(ALL.values())),
        for_each("{{ list }}", digest("items", "item")),
        each("nested", ["{{ secrets.KEY }}"], put("inner", "<{{ item }}>"), script("said", "echo {{ inner }}")),
        put("rounds", ALL["KEY"], reducer="append", repeat={"max": 2, "until": "{{ rounds | length == 2 }}"}),
        step("child", "flow.callPipeline", {"templateId": child, "input": {"given": ALL["PEM"]}}, outputKey="child"),
        digest("returned", "child.back"),
        step("tell", "event.emit", {"event": "told", "payload": {"key": "{{ nested[0].inner }}"}}),
        gate("ask", {"prompt": "Use {{ list[1] }}?", "form": [{"key": "key", "default": ALL["KEY"]}]}),
    )
    [waiting] = inside.gates(run)
    assert waiting["prompt"] == "Use ***?"
    ok(inside.decide(waiting))
    state = inside.ended(run)["state"]
    assert state["items"] == [sha(value) for value in SECRETS.values()]
    assert state["child"]["got"] == state["returned"] == sha(SECRETS["PEM"])
    assert inside.ended(inside.items("/runs", templateId="hears")[0])["state"]["heard"] == {"key": "<***>"}
    assert leaks() == []


def test_a_secret_never_becomes_a_name_that_is_stored(inside, leaks):
    tolerated = {"continueOnFail": True}
    run = inside.run(
        step("match", "flow.waitForEvent", {"event": "knock", "match": {"word": ALL["KEY"]}}, **tolerated),
        step("topic", "event.emit", {"event": ALL["KEY"]}, **tolerated),
        step("waits", "flow.waitForEvent", {"event": ALL["KEY"]}, **tolerated),
        step("once", "event.emit", {"event": "once", "dedupeKey": ALL["KEY"]}, **tolerated),
        python("ends", "StepResult(1, route=value)", ALL["KEY"], kind="router", **tolerated),
    )
    errors = run["state"]["_stepErrors"]
    assert {name: "holds a secret" in error for name, error in errors.items()} == dict.fromkeys(
        ("match", "topic", "waits"), True
    )
    assert leaks() == []


def test_a_secret_that_is_also_a_route_does_not_change_where_a_run_goes(inside):
    set_secret(inside, "STAGE", "blue")
    pick = step("pick", "pipeline.condition", {"switch": "{{ secrets.STAGE }}", "cases": ["blue"]}, kind="router")
    assert inside.run(pick, put("went", 1, after=[{"step": "pick", "route": "blue"}]))["state"]["went"] == 1


def test_values_from_pass_env_stay_out_of_history(inside):
    value = "env-Hj38sKq0Zt"
    file = inside.unlisted(
        "file",
        script("said", 'echo "$DEPLOY_KEY"'),
        for_each(["{{ said }}"], put("again", "<{{ item }}>")),
        put("copied", "{{ said }}!"),
        digest("whole", "said"),
        script("fails", 'echo "$DEPLOY_KEY" >&2; exit 1', continueOnFail=True),
        passEnv=["DEPLOY_KEY"],
    )
    run = inside.ended(inside.start("file", digest=file, env={"DEPLOY_KEY": value}))
    assert run["state"]["whole"] == sha(value)
    temporal = ((place, data) for place, data in stored(inside) if "temporal" in place or place == "the table runs")
    assert places_with([value], histories(inside, [run]), temporal) == []


def test_a_credential_from_pass_env_is_masked_and_other_values_are_shown(inside, leaks):
    given = {"CI_TOKEN": "tok-Zr81mQ0x", "DB": "postgres://app:pw-Lk29xB7c@db/app", "REGION": "eu-west-1"}
    file = inside.unlisted(
        "file", script("said", 'echo "$CI_TOKEN $DB $REGION"'), digest("whole", "said"), passEnv=list(given)
    )
    run = inside.ended(inside.start("file", digest=file, env=given))
    assert run["state"] == {"said": "*** postgres://app:***@db/app eu-west-1", "whole": sha(" ".join(given.values()))}
    assert leaks(["Zr81mQ0x", "Lk29xB7c"]) == []


def test_a_missing_secret_says_how_to_set_it(inside):
    uses = [
        put("a", "{{ secrets.NONE }}"),
        script("b", "echo {{ secrets.NONE }}"),
        python("c", "context.secret('NONE')"),
    ]
    uses += [put("d", 1, when="{{ secrets['NONE'] == 1 }}")]
    run = inside.run(*({**one, "continueOnFail": True} for one in uses), put("e", "{{ secrets.NONE | default(5) }}"))
    errors = run["state"]["_stepErrors"]
    assert {name for name, error in errors.items() if "`stepwell secrets set NONE`" in error} == set("abcd"), errors
    assert run["state"]["e"] == 5


def test_a_secret_that_has_been_replaced_stays_masked_in_an_open_run(inside):
    set_secret(inside, "TURNS", "first-Lp03xW")
    run = inside.begin(put("old", "{{ secrets.TURNS }}"), gate(), script("both", "echo {{ old }} {{ secrets.TURNS }}"))
    [waiting] = inside.gates(run)
    set_secret(inside, "TURNS", "second-Nc55rT")
    ok(inside.decide(waiting))
    assert inside.ended(run)["state"]["both"] == "*** ***"


def test_after_rotating_the_key_nothing_needs_the_old_one(new_stack):
    stack = new_stack().up()
    set_secret(stack, "KEY", SECRETS["KEY"])
    steps = (
        put("held", ALL["KEY"]),
        gate(),
        digest("old", "held"),
        digest("new", "secrets.KEY"),
        script("env", "echo $X"),
    )
    template = stack.publish(*steps, passEnv=["X"], triggers=[{"type": "manual"}, {"type": "webhook"}])
    run = stack.start(template, digest=stack.unlisted(template, *steps, passEnv=["X"]), env={"X": "from the caller"})
    [waiting] = stack.gates(run)
    key_file = stack.home / "secret.key"

    def webhook_token():
        return stack.items("/triggers", templateId=template)[-1]["token"]

    hook = webhook_token()
    first = key_file.read_text().strip()

    assert "with a new key" in stack.cli("secrets", "rotate-key").stdout
    second, kept = key_file.read_text().split()
    assert (kept, key_file.stat().st_mode & 0o777) == (first, 0o600)
    key_file.write_text(second)
    third = Fernet.generate_key().decode()
    stack.stop()
    done = json.loads(stack.cli("secrets", "rotate-key", "--json", STEPWELL_SECRET_KEY=third).stdout)
    assert done == {"newKey": False, "reencrypted": 4, "unreadable": 0}
    assert "4 values could not be read" in stack.cli("secrets", "rotate-key", status=1).stderr

    key_file.unlink()
    stack.env["STEPWELL_SECRET_KEY"] = third
    ok(stack.up().decide(waiting))
    state = stack.ended(run)["state"]
    assert (state["old"], state["new"], state["env"]) == (sha(SECRETS["KEY"]), sha(SECRETS["KEY"]), "from the caller")
    assert hook and webhook_token() == hook
    assert not key_file.exists()
