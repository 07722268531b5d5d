"""Signing in, and what a cookie is good for. No browser is needed."""

import json
import re

import httpx2
import pytest

from support.browser import sign_in_link
from support.stack import ok
from support.waiting import wait_for
from support.workspaces import new_token, new_workspace

ME = "/api/workspaces/default/me"
EVENTS = "/api/workspaces/default/events"


@pytest.fixture
def web(stack):
    """Keeps cookies, and has no token."""
    with httpx2.Client(base_url=stack.url, trust_env=False, timeout=60) as client:
        yield client


def sign_in(web, **given):
    """From here on the client sends the session's proof, as the page does."""
    web.headers.update(proof := {"X-Stepwell-Proof": ok(web.post("/api/session", json=given))["proof"]})
    return proof


def test_the_link_that_up_prints_signs_in_once(stack, web):
    code = wait_for(lambda: re.search(rf"{stack.url}/sign-in#(\S+)\n", stack.log_file.read_text()))[1]
    answer = web.post("/api/session", json={"code": code})
    assert {"httponly", "samesite=strict", "path=/api"} <= set(answer.headers["set-cookie"].lower().split("; "))
    assert ok(web.get(ME, headers={"X-Stepwell-Proof": answer.json()["proof"]}))["name"] == "admin"
    again = web.post("/api/session", json={"code": code})
    assert (again.status_code, "stepwell ui" in again.json()["detail"]) == (403, True)


def test_the_ui_command_gives_a_link_with_the_name_and_role_of_its_token(stack, web):
    inside = new_workspace(stack)
    token = new_token(inside, "maria", "approver")
    link = json.loads(inside.cli("ui", "--json", STEPWELL_URL=stack.url, STEPWELL_TOKEN=token).stdout)["url"]
    proof = sign_in(web, code=link.partition("#")[2])
    base = f"/api/workspaces/{inside.workspace}"
    assert ok(web.get(f"{base}/me"))["name"] == "maria"
    assert web.post(f"{base}/events", json={"event": "x"}, headers=proof).status_code == 403
    assert web.get(ME).status_code == 401


def test_a_cookie_alone_reads_and_changes_nothing(stack, web):
    others = sign_in(web, token=stack.token)
    proof = sign_in(web, token=f" {stack.token}\n")
    in_link = {"proof": web.headers.pop("X-Stepwell-Proof")}
    for headers in ({}, {"X-Stepwell-Proof": ""}, others):
        assert web.get(ME, headers=headers).status_code == 401
        assert web.post(EVENTS, json={"event": "x"}, headers=headers).status_code == 401
    ok(web.post(EVENTS, json={"event": "x"}, headers=proof))
    ok(web.get(ME, params=in_link))
    assert web.post(EVENTS, json={"event": "x"}, params=in_link).status_code == 401
    web.cookies.clear()
    assert web.get(ME, params=in_link).status_code == 401


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "same-site"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Host": "elsewhere.example"},
    ],
)
def test_a_session_is_refused_to_another_page_or_host_name(stack, web, headers):
    proof = sign_in(web, token=stack.token)
    headers = {**headers, **proof, "Cookie": "; ".join(map("=".join, web.cookies.items()))}
    assert web.get(ME, headers=headers).status_code == 403
    assert web.post(EVENTS, json={"event": "x"}, headers=headers).status_code == 403
    assert web.post("/api/session", json={"token": stack.token}, headers=headers).status_code == 403


def test_revoking_a_token_ends_its_sessions_and_links_though_its_name_is_used_again(stack, web):
    inside = new_workspace(stack)
    token, me = new_token(inside, "maria", "admin"), f"/api/workspaces/{inside.workspace}/me"
    code = sign_in_link(stack, token).partition("#")[2]
    sign_in(web, token=token)
    ok(web.get(me))
    ok(inside.api.delete("/tokens/maria"))
    new_token(inside, "maria", "admin")
    assert web.get(me).status_code == 401
    assert web.post("/api/session", json={"code": code}).status_code == 403


def test_signing_out_ends_the_session_on_the_server(stack, web):
    proof = sign_in(web, token=stack.token)
    kept = dict(web.cookies)
    ok(web.delete("/api/session", headers=proof))
    web.cookies = kept
    assert web.get(ME).status_code == 401


def test_links_and_sessions_cannot_stand_in_for_each_other(stack, web):
    proof = sign_in(web, token=stack.token)
    [(name, cookie)] = web.cookies.items()
    assert web.post("/api/sign-in-links", headers=proof).status_code == 401
    assert web.post("/api/session", json={"code": cookie}).status_code == 403
    web.cookies = {name: sign_in_link(stack).partition("#")[2]}
    assert web.get(ME).status_code == 401


def test_an_expired_link_or_session_is_refused(stack, web):
    inside = new_workspace(stack)
    token = new_token(inside, "maria", "viewer")
    sign_in(web, token=token)
    code = sign_in_link(stack, token).partition("#")[2]
    aged = stack.python(
        "import sys; from stepwell.settings import Settings; from stepwell.store.database import Database\n"
        "from stepwell.store.tables.access import sessions\n"
        "change = sessions.update().filter_by(workspace_id=sys.argv[1]).values(expires_at=1)\n"
        "Database(Settings.from_environment().database_url).write_now(lambda connection: connection.execute(change))",
        inside.workspace,
    )
    assert aged.returncode == 0, aged.stderr
    assert web.get(f"/api/workspaces/{inside.workspace}/me").status_code == 401
    assert web.post("/api/session", json={"code": code}).status_code == 403


def test_pages_come_with_a_policy_and_only_the_bundles_files_are_served(web):
    page = web.get("/w/any/runs/any")
    assert "default-src 'self'" in page.headers["content-security-policy"]
    script = web.get(re.search(r'src="(/assets/[^"]+\.js)"', page.text)[1])
    assert (script.status_code, script.headers["content-encoding"]) == (200, "gzip")
    assert [web.get(path).status_code for path in ("/assets/none.js", "/assets/%2e%2e", "/api/none")] == [404] * 3
