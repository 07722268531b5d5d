"""Code, pieces and triggers that an editor published, tried on this stack's own token and Temporal."""

import pytest

from support import flows
from support.pieces import FEED, action
from support.stack import ok
from support.steps import put, step
from support.waiting import wait_for
from support.workspaces import new_workspace, signed_in_as

PROBE = """
import fs from 'node:fs';
import net from 'node:net';
const tried = (work) => { try { work(); return true; } catch { return false; } };
const reaches = (port) => new Promise((done) => {
  const socket = net.connect(port, '127.0.0.1', () => { socket.destroy(); done(true); }).on('error', () => done(false));
});
export const code = async ({ home, temporal, api, listed }) => {
  return {
    token: tried(() => fs.readFileSync(`${home}/token`)),
    temporal: await reaches(temporal),
    network: await reaches(api),
    directory: tried(() => fs.writeFileSync('made', '')),
    packages: tried(() => fs.accessSync(__dirname, fs.constants.W_OK)),
    listed: tried(() => fs.writeFileSync(`${listed}/made`, '')),
  };
};
"""


def port_of(address):
    return int(address.rpartition(":")[2])


def probe(stack, listed):
    ports = {"temporal": port_of(stack.addresses["temporalAddress"]), "api": port_of(stack.url)}
    return {"home": str(stack.home), "listed": str(listed), **ports}


def test_an_editors_code_is_confined(stack, tmp_path):
    ana = signed_in_as(owner := new_workspace(stack), "ana")
    code = step("got", "activepieces.code", {"code": PROBE, "inputs": probe(stack, tmp_path)}, outputKey="got")
    owners = owner.run(code)["state"]["got"]
    assert owners == dict.fromkeys(owners, True)
    confined = dict.fromkeys(owners, False) | {"network": True, "directory": True}
    assert ana.run(code)["state"]["got"] == confined
    in_a_flow = flows.run_flow(ana, flows.code("step_1", PROBE, probe(stack, tmp_path)))
    assert flows.outputs(in_a_flow)["step_1"] == confined
    ok(owner.api.post("/trust/allow", json={"paths": [str(tmp_path)]}))
    assert ana.run(code)["state"]["got"] == confined | {"listed": True}


def test_an_editors_code_shares_no_process(stack):
    ana = signed_in_as(owner := new_workspace(stack), "ana")
    source = "export const code = () => (process.calls = (process.calls ?? 0) + 1)"
    counts = step("got", "activepieces.code", {"code": source}, outputKey="got")
    assert [who.run(counts)["state"]["got"] for who in (owner, ana, ana, owner)] == [1, 1, 1, 2]


def test_the_compiler_reads_no_file_for_an_editor(stack):
    ana = signed_in_as(owner := new_workspace(stack), "ana")
    source = f"import stack from '{stack.home}/stack.json'; export const code = () => stack.url;"
    code = step("got", "activepieces.code", {"code": source}, outputKey="got")
    assert owner.run(code)["state"]["got"] == stack.url
    assert "Could not resolve" in ana.run(code, status="failed")["error"]


@pytest.fixture
def feed_owner(feed_stack):
    return new_workspace(feed_stack)


def test_an_editors_piece_is_installed_loaded_and_run_in_the_sandbox(feed_owner):
    ana, token = signed_in_as(feed_owner, "ana"), {"path": str(feed_owner.home / "token")}
    reads = action("got", FEED, "sees", token)
    assert feed_owner.run(reads)["state"]["got"] is True
    packages = feed_owner.home / "npm" / feed_owner.workspace
    assert not packages.exists()
    name = ana.publish(reads)
    assert len(list(packages.glob("*/node_modules/piece-feed"))) == 1
    assert ana.ended(ana.start(name))["state"]["got"] is False


def test_a_trigger_is_its_versions_also_once_another_has_replaced_it(feed_owner, tmp_path):
    ana, mark = signed_in_as(feed_owner, "ana"), tmp_path / "disabled"
    trigger = {"type": "piece", **FEED, "trigger": "sight", "props": {"path": str(feed_owner.home / "token")}}
    trigger["props"]["mark"] = str(mark)

    def sees(who, name):
        who.publish(put("got", "{{ input }}"), id=name, triggers=[trigger])
        [*_, first] = wait_for(lambda: who.items("/firings", templateId=name, outcome="started"))
        seen = who.ended({"id": first["runId"]})["state"]["got"]["sees"]
        feed_owner.publish(put("got", 1), id=name, triggers=[{**trigger, "props": {"path": "/", "mark": "/dev/null"}}])
        wait_for(lambda: who.get(who.items("/runs", templateId=name)[0])["input"]["path"] == "/")
        feed_owner.publish(put("got", 1), id=name)
        return seen, mark.exists()

    assert sees(ana, "hers") == (False, False)
    assert sees(feed_owner, "owners") == (True, True)
