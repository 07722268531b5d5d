"""Invitations, links, groups, removal and trust, with no provider and no mail."""

import itertools
import json

import pytest

from stepwell.control.access.tokens import token_digest
from stepwell.control.callers import ROLES, Caller, Permission, joined_roles
from stepwell.engine.errors import Refused
from stepwell.settings import Settings
from stepwell.store.tables.people import logins, sign_in_attempts
from support.people import an_address, backdate, browser_of, command_line_of, invite, person, refusal, sign_in
from support.stack import ok
from support.steps import gate, put
from support.workspaces import new_token, new_workspace, signed_in_as


def me(web, inside):
    return web.get(f"/api/workspaces/{inside.workspace}/me")


def code_of(link):
    return link.partition("#")[2]


def new_link(inside, email):
    return code_of(ok(inside.api.post(f"/people/{email}/link"))["url"])


def test_an_invited_person_is_the_same_in_a_browser_and_on_the_command_line(stack):
    inside, email = new_workspace(stack), an_address()
    ana = person(inside, email.upper(), "approver", ["Finance"], "Ana Lima")
    who = ok(ana.api.get("/me"))
    assert who == ok(me(ana.web, inside))
    assert (who["kind"], who["id"], who["name"]) == ("person", ana.person["id"], email)
    assert (who["fullName"], who["groups"], who["permissions"]) == ("Ana Lima", ["finance"], ["decide", "view"])
    assert [entry["details"] for entry in inside.items("/audit", actor=email)] == [
        {"via": via, "linkBy": "admin"} for via in ("cli", "link")
    ]


def test_joined_roles_give_the_union_of_their_permissions():
    for roles in itertools.chain.from_iterable(itertools.combinations(ROLES, size) for size in range(1, 6)):
        caller = Caller("default", "admin", joined_roles(roles), "person:1")
        assert {one for one in Permission if caller.may(one)} == set().union(*map(ROLES.get, roles))
    assert joined_roles(["viewer", "editor", "operator", "approver"]) == "approver+editor"


def test_a_change_of_role_or_of_a_groups_role_holds_at_once(stack):
    inside, email = new_workspace(stack), an_address()
    ana = person(inside, email, "approver", ["/eng/web"])
    ok(inside.api.put("/groups/%2FEng%2FWeb", json={"role": "editor"}))
    assert ok(ana.api.get("/me"))["role"] == "approver+editor"
    assert ok(inside.api.patch(f"/people/{email}", json={"role": None}))["groups"] == ["/eng/web"]
    assert ok(ana.api.get("/me"))["role"] == "editor"
    ok(inside.api.delete("/groups/%2Feng%2Fweb"))
    assert ana.api.get("/me").status_code == 401


def test_a_link_opens_only_the_workspace_whose_admin_saw_it(stack):
    first, second, email = new_workspace(stack), new_workspace(stack), an_address()
    ana = person(first, email, "admin", name="Ana")
    again = invite(signed_in_as(second, "eve", "admin"), email, "viewer", name="Not Ana")
    web = sign_in(browser_of(stack), code=code_of(again["link"]))
    assert ok(me(web, second))["id"] == ana.person["id"]
    assert me(web, first).status_code == 401
    assert stack.client(command_line_of(web), first.workspace).get("/me").status_code == 401
    assert ok(web.get("/api/workspaces"))["items"] == [{"id": second.workspace}]
    ok(second.api.delete(f"/people/{email}"))
    assert ok(ana.api.get("/me"))["fullName"] == "Ana"


def test_a_wrong_replaced_used_or_expired_link_says_so(stack):
    inside, email, web = new_workspace(stack), an_address(), browser_of(stack)
    replaced, code = code_of(invite(inside, email)["link"]), new_link(inside, email)

    def refused(code):
        return refusal(web.post("/api/session", json={"code": code}))

    assert "not known" in refused(replaced) and "not known" in refused(code[:-1])
    assert stack.client(code, inside.workspace).get("/me").status_code == 401
    sign_in(web, code=code)
    assert "has been used" in refused(code)
    [cookie] = web.cookies.values()
    assert "not known" in refused(cookie)
    assert stack.client(cookie, inside.workspace).get("/me").status_code == 401
    assert web.get(f"/api/workspaces/{inside.workspace}/me", headers={"X-Stepwell-Proof": ""}).status_code == 401
    backdate(stack, logins, "expires_at", 7 * 86_400, digest=token_digest(old := new_link(inside, email)))
    assert "has expired" in refused(old)


def test_removal_ends_sessions_logins_and_links_for_good(stack):
    inside, email = new_workspace(stack), an_address()
    ana, link = person(inside, email), new_link(inside, email)
    ok(inside.api.delete(f"/people/{email}"))
    assert [one["status"] for one in inside.items("/people")] == ["removed"]
    assert "no role here now" in refusal(inside.api.post(f"/people/{email}/link"), 409)
    for _ in ("removed", "restored"):
        assert (ana.api.get("/me").status_code, me(ana.web, inside).status_code) == (401, 401)
        assert browser_of(stack).post("/api/session", json={"code": link}).status_code == 403
        inside.api.post(f"/people/{email}/restore")
    assert ok(me(sign_in(browser_of(stack), code=new_link(inside, email)), inside))["id"] == ana.person["id"]


def test_removal_ends_a_stream_that_is_open(stack):
    inside, email = new_workspace(stack), an_address()
    ana, run = person(inside, email), inside.begin(gate(), put("afterwards", 1, after=["ask"]))
    [waiting] = inside.gates(run)
    with ana.api.stream("GET", f"/runs/{run['id']}/events") as stream:
        lines = stream.iter_lines()
        assert next(lines)
        ok(inside.api.delete(f"/people/{email}"))
        ok(inside.decide(waiting))
        assert "afterwards" not in "".join(lines)
    assert "afterwards" in inside.api.get(f"/runs/{run['id']}/events").text


def test_a_command_lines_login_expires_with_its_session_and_makes_no_other_access(stack):
    inside, email = new_workspace(stack), an_address()
    ana = person(inside, email, "admin")
    for method, path, body in [
        ("POST", "/tokens", {"name": "mine", "role": "viewer"}),
        ("POST", "/people", {"email": an_address(), "role": "admin"}),
        ("POST", f"/people/{email}/link", None),
        ("POST", f"/people/{email}/restore", None),
        ("PATCH", f"/people/{email}", {"role": "admin"}),
        ("PUT", "/groups/all", {"role": "admin"}),
        ("POST", f"{stack.url}/api/sign-in-links", None),
    ]:
        assert "stepwell login" in refusal(ana.api.request(method, path, json=body)), path
    begun, secret = ok(ana.api.post(f"{stack.url}/api/logins")), ana.env["STEPWELL_TOKEN"]
    refusal(ana.api.post(f"{stack.url}/api/logins/confirm", json={"code": begun["code"]}), 401)
    for field in ("token", "code"):
        refusal(browser_of(stack).post("/api/session", json={field: secret}))
    backdate(stack, logins, "expires_at", 30 * 86_400, digest=token_digest(secret))
    assert ana.api.get("/me").status_code == 401


def test_a_command_lines_code_is_good_once_and_for_a_while(stack):
    inside = new_workspace(stack)
    web = person(inside, an_address()).web
    first, late = ok(web.post("/api/logins")), ok(web.post("/api/logins"))

    def confirm(code, by=web):
        return by.post("/api/logins/confirm", json={"code": code})

    def poll(begun):
        return stack.client(begun["secret"]).get(f"{stack.url}/api/logins/own")

    assert ok(poll(first)) == {"workspaces": []}
    assert stack.client(first["secret"], inside.workspace).get("/me").status_code == 401
    refusal(confirm(first["code"], by=sign_in(browser_of(stack), token=stack.token)), 401)
    assert "No command line" in refusal(confirm("AAAA-AAAA"), 404)
    ok(confirm(first["code"].lower().replace("-", " ")))
    assert ok(poll(first)) == {"workspaces": [inside.workspace]}
    assert "has been used" in refusal(confirm(first["code"]), 409)
    backdate(stack, sign_in_attempts, "created_at", 600, digest=token_digest(late["secret"]))
    assert "has expired" in refusal(confirm(late["code"]), 409)
    assert "not confirmed in time" in refusal(poll(late))


@pytest.mark.parametrize("email", ["admin", "a b@example.com", "anna@straße.de", "a@b\n.c", "a@b@c", "a/b@c", "\0@c"])
def test_what_is_no_address_is_not_invited(stack, email):
    assert "not an email address" in refusal(stack.api.post("/people", json={"email": email, "role": "viewer"}), 422)


def test_a_token_and_a_person_cannot_pass_for_each_other(stack):
    inside, email = new_workspace(stack), an_address()
    assert "may not hold @" in refusal(inside.api.post("/tokens", json={"name": email, "role": "viewer"}), 422)
    token = new_token(inside, "old", "viewer")
    renamed = stack.python(
        "import sys; from stepwell.settings import Settings; from stepwell.store.database import Database\n"
        "from stepwell.store.tables.access import tokens\n"
        "change = tokens.update().filter_by(workspace_id=sys.argv[1]).values(name=sys.argv[2].upper())\n"
        "Database(Settings.from_environment().database_url).write_now(lambda connection: connection.execute(change))",
        inside.workspace,
        email,
    )
    assert renamed.returncode == 0, renamed.stderr
    assert ok(stack.client(token, inside.workspace).get("/me"))["kind"] == "token"
    assert "Revoke it first" in refusal(inside.api.post("/people", json={"email": email, "role": "viewer"}), 409)


def test_a_person_is_confined_until_the_owner_trusts_them_and_no_admin_comes_by_that_trust(stack):
    inside, email = new_workspace(stack), an_address()
    ana = person(inside, email, "admin", name="admin")
    ok(ana.api.post("/templates?publish=true", content=json.dumps({"id": "hers", "steps": [put("a", 1)]})))

    def is_confined():
        return inside.start("hers")["confined"]

    assert is_confined()
    refusal(ana.api.post("/trust/allow", json={"editors": [email]}))
    refusal(ana.api.post(f"{stack.url}/api/workspaces", json={"id": "hers"}))
    assert ok(inside.api.post("/trust/allow", json={"editors": [email]}))["editors"] == [email]
    assert not is_confined() and not ok(ana.api.get("/me"))["confined"]
    as_ana = sign_in(browser_of(stack), code=new_link(signed_in_as(inside, "eve", "admin"), email))
    assert ok(me(as_ana, inside))["confined"]
    assert ok(stack.client(command_line_of(as_ana), inside.workspace).get("/me"))["confined"]
    ok(inside.api.delete(f"/people/{email}"))
    ok(inside.api.post(f"/people/{email}/restore"))
    assert is_confined() and ok(inside.api.get("/trust"))["editors"] == []


@pytest.mark.parametrize("name", ["STEPWELL_OIDC_CLIENT_SECRET", "STEPWELL_MAIL_URL"])
def test_the_client_secret_and_the_mail_url_cannot_be_listed_for_confined_steps(stack, name):
    assert "cannot be listed" in refusal(stack.api.post("/trust/allow", json={"variables": [name]}), 422)


def test_a_server_with_no_provider_and_no_mail_says_so(stack):
    web = browser_of(stack)
    assert ok(web.get("/api/sign-in")) == {"provider": False, "mail": False}
    assert "STEPWELL_MAIL_URL" in refusal(web.post("/api/sign-in/code", json={"email": "a@example.com"}), 409)
    assert "STEPWELL_OIDC_ISSUER" in refusal(web.post("/api/sign-in/provider", json={}), 409)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"CLIENT_ID": ""}, "set both"),
        ({"ISSUER": "http://id.example.com"}, "https://"),
        ({"ISSUER": "https://["}, "https://"),
        ({"SESSION": "31d"}, "to 30d"),
    ],
)
def test_a_provider_that_is_set_up_wrongly_is_refused_at_the_start(monkeypatch, given, cause):
    for name, value in ({"ISSUER": "https://id.example.com", "CLIENT_ID": "stepwell"} | given).items():
        monkeypatch.setenv(f"STEPWELL_OIDC_{name}", value)
    with pytest.raises(Refused, match=cause):
        Settings.from_environment()
