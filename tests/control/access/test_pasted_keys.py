"""A key that is pasted where a secret's name is wanted."""

import json
import random
import string
import time

import pytest
from sqlalchemy import update

from stepwell.app import load_registry
from stepwell.engine.secret_names import is_secret_name
from stepwell.features.agents.tables import agents
from stepwell.features.spaces.tables import repos
from stepwell.formats.registry import read_pipeline
from stepwell.store.tables.access import audit
from support.stack import ok
from support.steps import put, step
from support.triggers import store_of
from support.workspaces import new_workspace, person, set_secret

REGISTRY = load_registry(())
BASE62 = string.ascii_letters + string.digits
URL_SAFE, HEX, BASE36 = BASE62 + "-_", "0123456789abcdef", string.ascii_lowercase + string.digits


def drawn(letters, length, seed=0):
    return "".join(random.Random(seed).choices(letters, k=length))


TAIL = drawn(BASE62, 36)
KEY = f"ghp_{TAIL}"
KEYS = [KEY, f"sk-ant-api03-{TAIL}", f"AIza{TAIL}", TAIL, f"{TAIL}+/=", f"https://chat.example/{TAIL}", f" {KEY}\n"]


def repeats(text):
    return TAIL[:8] in text or TAIL[-8:] in text


@pytest.fixture
def own(stack):
    return new_workspace(stack)


@pytest.mark.parametrize(
    ("prefix", "letters", "length", "share"),
    [
        ("ghp_", BASE62, 36, 1),
        ("github_pat_", BASE62 + "_", 82, 1),
        ("sk-proj-", URL_SAFE, 100, 1),
        ("sk-", HEX, 32, 1),
        ("sk_live_", BASE62, 24, 0.99),
        ("hf_", string.ascii_letters, 34, 0.99),
        ("AIza", URL_SAFE, 35, 1),
        ("AKIA", string.ascii_uppercase + "234567", 16, 1),
        ("glpat-", URL_SAFE, 20, 1),
        ("sw_", URL_SAFE, 43, 1),
        ("", HEX, 32, 1),
        ("", BASE62, 32, 0.99),
        ("", BASE36, 40, 0.98),
        ("", URL_SAFE, 43, 0.98),
    ],
)
def test_keys_of_the_common_shapes_are_no_names(prefix, letters, length, share):
    keys = [prefix + drawn(letters, length, seed) for seed in range(1000)]
    assert sum(not is_secret_name(key) for key in keys) >= share * len(keys)


def test_names_are_names():
    written = """
        KEY GITHUB_TOKEN hf_token sk-prod-key sk_live_key ghp_readonly_token xai-api-key-2027 github_pat_organisation
        sk-anthropic-production ASIA_PACIFIC_DB_PASSWORD AWS_S3_EU_WEST_1_BACKUP_SECRET_ACCESS_KEY_2027 clé-d-accès
        MyCompanyProductionDatabasePassword2027 awsS3ProdEuWest1AccessKeyId productiondatabasepassword2027
        k8s-e2e-oauth2-s3-eu1-i18n-v2 crm_0b6f2c1e-7a34-4d59-9c1b-5e8f3a2d7c46
    """
    # As Activepieces names a connection, and as Stepwell names a password that it takes out of a flow.
    ids = [drawn(BASE62, 21, seed) for seed in range(1000)]
    made = [*ids, *(f"{one}.key-{drawn(HEX, 12, one)}" for one in ids)]
    assert [name for name in [*written.split(), *made] if not is_secret_name(name)] == []


def pipelines_with(key):
    piece = {"piece": "@activepieces/piece-slack", "version": "0.1.0", "connection": key}
    yield {"triggers": [{"type": "webhook", "secret": key}]}
    yield {"triggers": [{"type": "webhook", "secret": [key]}]}
    yield {"triggers": [{"type": "piece", "trigger": "new", **piece}]}
    yield {"steps": [step("a", "activepieces.piece", {"action": "send", **piece})]}
    yield {"steps": [step("a", "messaging.postSpace", {"slack": True, "content": "Hi", "webhookSecret": key})]}
    yield {"steps": [step("a", "github.push", {"branch": "b", "allowSecrets": ["FINE", key]})]}
    yield {"steps": [step("a", "github.push", {"branch": "b", "allowSecrets": key})]}
    yield {"steps": [step("a", "conversation.promptAgent", {"prompt": "Hi", "apiKeySecret": key})]}
    yield {"steps": [put("a", "Bearer {{ secrets['" + key + "'] }}")]}
    if key in KEYS[:4]:
        yield {"steps": [put("a", 1, when="{{ secrets." + key + " == 1 }}")]}
        yield {"triggers": [{"type": "webhook", "secret": "{{ secrets." + key + " }}"}]}


def source(fields):
    return json.dumps({"id": "p", "steps": [put("a", 1)], **fields})


@pytest.mark.parametrize("key", KEYS, ids=range(len(KEYS)))
def test_a_pipeline_is_refused_without_the_key_being_repeated(key):
    for fields in pipelines_with(key):
        read = read_pipeline(source(fields).encode(), REGISTRY)
        (fault,) = read.faults
        assert "not its value" in fault.message and not repeats(repr(fault)) and read.definition is None, fields


def test_nor_is_a_number_or_a_variables_value_repeated():
    for fields in ({"triggers": [{"type": "webhook", "secret": 48151623}]}, {"passEnv": [f"TOKEN={KEY}"]}):
        (fault,) = read_pipeline(source(fields).encode(), REGISTRY).faults
        assert not repeats(str(fault)) and "48151623" not in str(fault)


def test_nothing_that_holds_one_is_stored_or_logged(own):
    requests = [("POST", "/templates", source(fields)) for fields in pipelines_with(KEY)]
    for key in KEYS:
        records = [
            {"apiKeySecret": key},
            {"command": ["x"], "secretEnv": {"TOKEN": key}},
            {"command": ["x"], "secretEnv": {key: "TOKEN"}},
            {"mcpServers": {"docs": {"url": "http://localhost:1", "tokenSecret": key}}},
            {"mcpServers": {"docs": {"command": ["x"], "secretEnv": {"TOKEN": key}}}},
        ]
        requests += [("PUT", "/agents/pasted", json.dumps(record)) for record in records]
        requests.append(("PUT", "/repos/pasted", json.dumps({"localPath": "/srv/app", "tokenSecret": key})))
    requests += [("PUT", f"/secrets/{key}", '{"value": "API_KEY"}') for key in KEYS[:4]]
    for method, path, content in requests:
        answer = own.api.request(method, path, content=content)
        assert (answer.status_code, repeats(answer.text)) == (422, False), (path, content)
    gone = own.api.delete(f"/secrets/{KEY}")
    assert (gone.status_code, repeats(gone.text)) == (404, False)
    assert [own.api.get(path).status_code for path in ("/templates/p", "/agents/pasted", "/repos/pasted")] == [404] * 3
    assert not repeats(own.api.get("/audit").text + own.api.get("/secrets").text + own.log_file.read_text())


@pytest.mark.parametrize("command", [("agents", "set", "a", "--api-key-secret"), ("secrets", "set")])
def test_the_command_does_not_print_it(own, command):
    done = own.cli(*command, KEY, status=2)
    assert "not its value" in done.stderr and not repeats(done.stdout + done.stderr)


def store(own, statement):
    with store_of(own) as database:
        database.write_now(lambda connection: connection.execute(statement).close())


def test_one_that_a_record_was_stored_with_is_hidden(own, tmp_path):
    ok(own.api.put("/repos/app", json={"localPath": str(tmp_path)}))
    store(own, update(repos).filter_by(workspace_id=own.workspace).values(token_secret=KEY))
    servers = {"docs": {"command": ["x"], "secretEnv": {"TOKEN": KEY, KEY: "TOKEN"}}}
    spec = {"model": "anthropic:any", "apiKeySecret": KEY, "mcpServers": servers}
    store(own, update(agents).filter_by(workspace_id=own.workspace, id="qa").values(spec=spec))
    entry = {"at": time.time(), "actor": "ann", "action": "set_secret", "subject": f"secrets/{KEY}", "details": {}}
    store(own, audit.insert().values(workspace_id=own.workspace, **entry))
    run = own.run(step("ask", "conversation.promptAgent", {"agentId": "qa", "prompt": "Hi"}), status="failed")
    assert "the key itself" in run["error"] and ok(own.api.get("/agents/qa"))["apiKeySecret"] == "***"
    shown = [ok(own.api.get(path)) for path in ("/agents", "/repos", "/repos/app", "/audit")]
    assert not repeats(json.dumps([shown, run, own.tree(run), own.logs(run), own.history(run)]))


PUBLISH_UNCHECKED = """
import asyncio, sys
from stepwell.app import open_services
from stepwell.control.callers import Caller
from stepwell.control.pipelines.publishing import publish_source
from stepwell.control.sources import Upload, prepare
from stepwell.engine import validation
from stepwell.settings import Settings

validation.check_secret_names = lambda *_: None
services = open_services(Settings.from_environment())
prepared = prepare(services.registry, Upload(sys.argv[2].encode()))
services.database.write_now(publish_source, services, Caller(sys.argv[1], "ann", "editor"), prepared)
asyncio.run(services.close())
"""


def test_a_version_that_was_stored_with_one_still_runs_and_shows_it_only_to_editors(own):
    steps = [
        step(
            "post", "messaging.postSpace", {"slack": True, "content": "Hi", "webhookSecret": KEY}, continueOnFail=True
        ),
        put("read", "{{ secrets." + KEY + " }}", continueOnFail=True),
        put("fine", "{{ secrets.FINE | length }}"),
    ]
    stored = source({"triggers": [{"type": "webhook", "secret": KEY}], "steps": steps})
    done = own.python(PUBLISH_UNCHECKED, own.workspace, stored)
    assert done.returncode == 0, done.stderr
    set_secret(own, "FINE", "a long value")
    run = own.ended(own.start("p"))
    assert run["state"]["fine"] == 12
    viewer = person(own, "vic", "viewer")
    of_template = ("", "/versions", "/versions/1", "/export", "/diff")
    of_run = ("", "/definition", "/tree", "/logs", *(f"/nodes/{node['seq']}" for node in own.tree(run)))
    paths = [
        "/triggers",
        *(f"/templates/p{end}" for end in of_template),
        *(f"/runs/{run['id']}{end}" for end in of_run),
    ]
    answers = {path: viewer.get(path) for path in paths}
    assert [path for path, answer in answers.items() if not answer.is_success or repeats(answer.text)] == []
    dry = own.start("p", dryRun=True)
    nodes = [ok(viewer.get(f"/runs/{dry['id']}/nodes/{node['seq']}")) for node in own.tree(dry)]
    assert "webhookSecret: ***" in own.logs(dry) and not repeats(json.dumps([dry, nodes, own.logs(dry)]))
    assert own.api.get("/templates/p/export").text == stored
