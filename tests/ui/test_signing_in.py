"""Signing in through a real OpenID provider and by real mail: by the API, and then in a browser."""

import re
import subprocess
import uuid
from contextlib import closing
from urllib.parse import parse_qsl, urlsplit

import pytest
from fastapi.testclient import TestClient
from playwright.sync_api import expect

from stepwell.api.server import create_app
from stepwell.app import open_services
from stepwell.control.access.people import members_of, person_by_email
from stepwell.control.access.tokens import token_digest
from stepwell.control.callers import Permission
from stepwell.engine.errors import Forbidden
from stepwell.settings import Settings
from stepwell.store.database import Database
from stepwell.store.tables.people import logins, people, sign_in_attempts
from support.browser import PHONE
from support.people import (
    an_address,
    backdate,
    browser_of,
    command_line_of,
    invite,
    mailed_code,
    person,
    refusal,
    sign_in,
)
from support.servers.mailpit import Mailpit
from support.servers.oidc import OidcProvider
from support.stack import STEPWELL, Stack, ok
from support.steps import gate, step
from support.workspaces import new_workspace

FINISH, BY_CODE = "/api/sign-in/provider/finish", "/api/sign-in/code/finish"


@pytest.fixture(scope="module")
def provider():
    with OidcProvider() as running:
        yield running


@pytest.fixture(scope="module")
def mailpit():
    with Mailpit() as running:
        yield running


@pytest.fixture(scope="module")
def stack(tmp_path_factory, provider, mailpit):
    with closing(Stack(tmp_path_factory.mktemp("people"), **provider.env, STEPWELL_MAIL_URL=mailpit.mail_url)) as own:
        yield own.up()


@pytest.fixture
def inside(stack):
    """A workspace in which the group of the same name approves."""
    made = new_workspace(stack)
    ok(made.api.put(f"/groups/{made.workspace}", json={"role": "approver"}))
    return made


@pytest.fixture
def login():
    return f"ana-{uuid.uuid4().hex[:8]}"


@pytest.fixture
def other_api(stack, monkeypatch):
    """Makes a second API on the stack's home, in this process."""

    def make(**env):
        for name, value in (stack.env | {"STEPWELL_BODIES": ""} | env).items():
            monkeypatch.setenv(name, value)
        made.append(open_services(Settings.from_environment()))
        return TestClient(create_app(made[-1]), base_url=stack.url)

    made = []
    yield make
    for services in made:
        services.database.close()


def through(provider, stack, login):
    web = browser_of(stack)
    return sign_in(web, FINISH, **provider.round_trip(web, login))


def turned_away(provider, stack, login):
    web = browser_of(stack)
    return refusal(web.post(FINISH, json=provider.round_trip(web, login)))


def me(web, inside):
    return web.get(f"/api/workspaces/{inside.workspace}/me")


def read(inside, query, *arguments):
    with closing(Database(inside.database_url)) as database:
        return database.read_now(query, inside.workspace, *arguments)


def ask(web, email):
    return ok(web.post("/api/sign-in/code", json={"email": email}))["attempt"]


def by_code(stack, mailpit, email):
    web, before = browser_of(stack), len(mailpit.mails(email))
    return sign_in(web, BY_CODE, attempt=ask(web, email), code=mailed_code(mailpit, email, before))


def test_a_person_is_the_subject_and_has_the_roles_of_their_groups_as_of_their_last_sign_in(provider, inside, login):
    ok(inside.api.put(f"/groups/{login}", json={"role": "editor"}))
    email = provider.account(login, [inside.workspace.upper(), login])
    first = through(provider, inside, login)
    who = ok(me(first, inside))
    assert (who["name"], who["fullName"], who["role"]) == (email, login.title(), "approver+editor")
    assert "has no role in the workspace 'default'" in refusal(first.get("/api/workspaces/default/me"))
    provider.account(login, [login], email=f"new-{email}")
    now = ok(me(through(provider, inside, login), inside))
    assert (now["id"], now["name"], ok(me(first, inside))["role"]) == (who["id"], f"new-{email}", "editor")
    provider.account(login, ["interns"])
    assert re.search("An admin must .* Yours are: interns", turned_away(provider, inside, login))
    assert me(first, inside).status_code == 401


def test_the_providers_word_holds_for_twelve_hours_everywhere(provider, inside, login):
    email = provider.account(login, [inside.workspace])
    web = through(provider, inside, login)
    cli, person_id = inside.client(command_line_of(web), inside.workspace), ok(me(web, inside))["id"]
    for seconds, status in ((12 * 3600 - 600, 200), (600, 401)):
        read(inside, person_by_email, email).require(Permission.DECIDE)
        backdate(inside, logins, "expires_at", seconds, person_id=person_id)
        backdate(inside, people, "confirmed_until", seconds, id=person_id)
        assert (me(web, inside).status_code, cli.get("/me").status_code) == (status, status)
    [still_told] = read(inside, members_of, inside.workspace)
    with pytest.raises(Forbidden, match="Sign in"):
        still_told.require(Permission.DECIDE)


def test_an_answer_is_good_once_and_only_in_the_browser_that_asked(provider, inside, login):
    provider.account(login, [inside.workspace])
    web = browser_of(inside)
    asked = dict(parse_qsl(urlsplit(ok(web.post("/api/sign-in/provider", json={}))["url"]).query))
    assert asked["code_challenge_method"] == "S256" and asked["nonce"] != asked["state"]
    mine, others = provider.round_trip(web, login), provider.round_trip(web, login)
    assert "not begun in this browser" in refusal(web.post(FINISH, json=others | {"attempt": mine["attempt"]}))
    assert "code is wrong" in refusal(web.post(FINISH, json=mine | {"code": others["code"]}))
    refusal(web.post(FINISH, json=mine, headers={"Sec-Fetch-Site": "cross-site"}))
    ok(web.post(FINISH, json=mine))
    assert "has been used" in refusal(web.post(FINISH, json=mine))
    begun = ok(web.post("/api/sign-in/provider", json={}))
    back = provider.authorize(begun["url"].replace("nonce=", "nonce=another"), login)
    given = {"attempt": begun["attempt"], "state": back["state"], "code": back["code"]}
    assert "nonce" in refusal(web.post(FINISH, json=given), 502)


def test_one_process_finishes_what_another_began(provider, inside, login, other_api):
    email = provider.account(login, [inside.workspace])
    second = sign_in(other_api(), FINISH, **provider.round_trip(browser_of(inside), login))
    assert ok(me(second, inside))["name"] == email


def test_groups_come_from_userinfo_and_a_provider_that_is_away_is_named(inside, login, other_api):
    with OidcProvider(groups_in_id_token=False) as plain:
        email, web = plain.account(login, [inside.workspace]), other_api(**plain.env)
        assert ok(me(sign_in(web, FINISH, **plain.round_trip(web, login)), inside))["name"] == email
        wrong = other_api(**plain.env | {"STEPWELL_OIDC_CLIENT_SECRET": "not-the-secret"})
        assert "STEPWELL_OIDC_CLIENT_SECRET" in refusal(wrong.post(FINISH, json=plain.round_trip(wrong, login)), 502)
    assert plain.url in refusal(web.post("/api/sign-in/provider", json={}), 502)


def test_only_a_verified_email_takes_up_an_invitation_and_then_nothing_goes_round_the_provider(
    provider, mailpit, inside, login
):
    email = provider.account(login, [inside.workspace], email_verified=False)
    invited = invite(inside, email, "admin")
    by_mail, web = by_code(inside, mailpit, email), browser_of(inside)
    early = {"attempt": ask(web, email), "code": mailed_code(mailpit, email, 1)}
    doubtful = ok(me(through(provider, inside, login), inside))
    assert doubtful["role"] == "approver" and doubtful["name"].startswith(f"{email} (unverified ")
    assert read(inside, person_by_email, email).identity == f"person:{invited['id']}"
    assert read(inside, members_of, inside.workspace) == []

    provider.account(f"real-{login}", email=email.upper())
    real = ok(me(through(provider, inside, f"real-{login}"), inside))
    assert (real["id"], real["role"]) == (invited["id"], "admin")
    assert me(by_mail, inside).status_code == 401
    refusal(web.post("/api/session", json={"code": invited["link"].partition("#")[2]}))
    assert "through the provider" in refusal(web.post(BY_CODE, json=early))
    assert "through the provider" in refusal(inside.api.post(f"/people/{email}/link"), 409)
    ask(web, email)
    assert not re.search(r"\d", mailpit.wait(email, 3)[-1]["Text"])

    provider.account(login, [inside.workspace])
    assert "Another account" in turned_away(provider, inside, login)


def test_an_address_that_is_verified_later_brings_its_invitation(provider, inside, login):
    invite(inside, provider.account(login, [inside.workspace], email_verified=False), "editor")
    before = ok(me(through(provider, inside, login), inside))
    email = provider.account(login, [inside.workspace])
    after = ok(me(through(provider, inside, login), inside))
    assert (after["id"], after["name"], after["role"]) == (before["id"], email, "approver+editor")


def test_groups_do_not_let_a_removed_person_back_in_and_other_workspaces_stay_open(provider, inside, login):
    other = new_workspace(inside)
    invite(other, email := provider.account(login, [inside.workspace]))
    web = through(provider, inside, login)
    ok(inside.api.delete(f"/people/{email}"))
    assert (me(web, inside).status_code, me(web, other).status_code) == (401, 200)
    assert "was removed" in refusal(me(through(provider, inside, login), inside))
    assert read(inside, person_by_email, email) is None
    ok(inside.api.post(f"/people/{email}/restore"))
    assert (me(web, inside).status_code, me(through(provider, inside, login), inside).status_code) == (401, 200)
    for one in (inside, other):
        ok(one.api.delete(f"/people/{email}"))
    provider.account(f"new-{login}", [inside.workspace], email=email)
    assert "was removed" in turned_away(provider, inside, f"new-{login}")


def test_a_code_is_good_once_for_ten_minutes_and_where_it_was_asked_for(mailpit, inside):
    ana, bo, web = invite(inside, an_address())["email"], invite(inside, an_address("bo"))["email"], browser_of(inside)
    hers = {"attempt": ask(web, ana), "code": mailed_code(mailpit, ana)}
    his = {"attempt": ask(web, bo), "code": mailed_code(mailpit, bo)}
    assert "not the code" in refusal(web.post(BY_CODE, json=hers | {"code": his["code"]}))
    assert ok(me(sign_in(web, BY_CODE, **hers), inside))["name"] == ana
    assert "has been used" in refusal(web.post(BY_CODE, json=hers))
    backdate(inside, sign_in_attempts, "created_at", 600, digest=token_digest(his["attempt"]))
    assert "has expired" in refusal(web.post(BY_CODE, json=his))


def test_tries_and_mails_are_limited_alike_for_a_known_address_and_an_unknown_one(mailpit, inside):
    unknown, known, web = an_address(), invite(inside, an_address())["email"], browser_of(inside)

    def answers(email):
        attempt = ask(web, email)
        last = mailed_code(mailpit, email) if email == known else "12345678"
        tried = [refusal(web.post(BY_CODE, json={"attempt": attempt, "code": code})) for code in (*"01234", last)]
        asked = [web.post("/api/sign-in/code", json={"email": email.upper()}) for _ in range(5)]
        return tried, [one.status_code for one in asked], asked[-1].json()["detail"]

    assert answers(unknown) == (told := answers(known))
    assert "too many wrong tries" in told[0][-1] and told[1] == [202] * 4 + [429]
    assert (len(mailpit.wait(known, 5)), mailpit.mails(unknown)) == (5, [])


def test_a_persons_script_finds_neither_the_client_secret_nor_the_mail_url(inside):
    script = "env; cat /proc/[0-9]*/environ 2>/dev/null | tr '\\0' '\\n' || true"
    run = person(inside, an_address(), "admin").run(step("look", "pipeline.bashScript", {"script": script}))
    assert "PATH=" in (seen := inside.logs(run))
    assert "STEPWELL_OIDC_CLIENT_SECRET" not in seen and "STEPWELL_MAIL_URL" not in seen


def gate_address(inside):
    [waiting] = inside.gates(inside.begin(gate()))
    return f"{inside.url}/w/{inside.workspace}/approvals/{waiting['runId']}/{waiting['gateId']}?from=mail#top"


def test_a_phone_is_back_at_the_gate_after_the_provider_has_first_let_nobody_in(provider, inside, login, new_visitor):
    provider.account(login, ["night-shift", login])
    visitor, address = new_visitor(**PHONE), gate_address(inside)
    page = visitor.open(address)
    provider.sign_in(visitor, login)
    expect(page.get_by_role("alert")).to_contain_text(
        re.compile("no role in any workspace.*An admin must.*night-shift")
    )
    ok(inside.api.put(f"/groups/{login}", json={"role": "approver"}))
    visitor.button("Sign in with single sign-on").click()
    visitor.button("Continue").click()
    expect(visitor.button("Approve")).to_be_visible()
    assert page.url == address


def test_a_phone_is_back_at_the_gate_after_a_code_and_switches_workspace(mailpit, inside, new_visitor, axe):
    other, email, address = new_workspace(inside), invite(inside, an_address())["email"], gate_address(inside)
    invite(other, email, "viewer")
    visitor = new_visitor(**PHONE)
    page = visitor.open(address)
    page.get_by_label("Email").fill(email)
    assert visitor.serious_violations(axe) == []
    visitor.button("Email me a code").click()
    expect(page.get_by_label("Code", exact=True)).to_be_visible()
    page.reload()
    page.get_by_label("Code", exact=True).fill(mailed_code(mailpit, email))
    visitor.button("Continue").click()
    expect(visitor.button("Approve")).to_be_visible()
    assert page.url == address
    page.get_by_label("Workspace").select_option(other.workspace)
    page.wait_for_url(f"**/w/{other.workspace}/")
    visitor.open("/runs")
    expect(page.get_by_role("alert")).to_contain_text("has no role in the workspace 'default'")
    visitor.open("/")
    page.wait_for_url("**/w/*/")


def test_a_callback_that_this_browser_did_not_ask_for_signs_nobody_in(provider, inside, login, new_visitor):
    provider.account(login, [inside.workspace])
    others = provider.round_trip(browser_of(inside), login)
    page = new_visitor().open(f"/sign-in/callback?state={others['state']}&code={others['code']}&next=//localhost")
    expect(page.get_by_role("alert")).to_contain_text("not begun in this browser")
    assert page.url == f"{inside.url}/sign-in"


def test_an_admin_invites_and_removes_someone_in_settings(inside, visitor, new_visitor, axe):
    email, page = an_address(), visitor.open(f"/w/{inside.workspace}/settings/groups")
    visitor.button("New group").click()
    page.get_by_label("Name").fill("Eng/Ops")
    page.get_by_label("Role").select_option("operator")
    visitor.button("Save").click()
    expect(page.get_by_role("row", name="eng/ops")).to_contain_text("operator")
    visitor.link("People").click()
    visitor.button("New person").click()
    for label, text in {"Email": email, "Name": "Ana Lima", "Groups": "eng/ops, finance"}.items():
        page.get_by_role("dialog").get_by_label(label).fill(text)
    page.get_by_label("Role").select_option("approver")
    visitor.button("Invite").click()
    link = page.get_by_text("/sign-in#").inner_text()
    visitor.button("Close").click()
    expect(page.get_by_role("row", name=email)).to_contain_text("approver+operator")
    assert visitor.serious_violations(axe) == []
    expect(new_visitor().open(link).get_by_text("This link signs you in")).to_be_visible()
    (ana := new_visitor()).open(link)
    ana.button("Sign in").click()
    expect(ana.page.get_by_text("Ana Lima")).to_be_visible()
    visitor.button(f"Remove {email}").click()
    visitor.button("Remove").click()
    expect(visitor.button(f"Restore {email}")).to_be_visible()
    expect(ana.page.get_by_role("heading", name="Sign in to Stepwell")).to_be_visible()


def test_the_command_line_is_signed_in_from_a_browser_elsewhere(provider, inside, login, new_visitor, new_stack):
    email, laptop, visitor = provider.account(login, [inside.workspace]), new_stack(), new_visitor(**PHONE)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([STEPWELL, "login", f"{inside.url}/"], env=laptop.env, **pipes) as command:
        try:
            address, code = re.search(r"Open (\S+) .* (\S+)$", command.stderr.readline()).groups()
            page = visitor.open(address)
            provider.sign_in(visitor, login)
            page.get_by_label("Code from the terminal").fill(code)
            visitor.button("Confirm").click()
            expect(page.get_by_text(f"is signed in as {email}")).to_be_visible()
            assert f"<{email}>" in command.communicate(timeout=60)[0]
        finally:
            command.kill()
    file = laptop.home / "login.json"
    kept = file.read_text()
    assert file.stat().st_mode & 0o777 == 0o600
    assert re.search(rf"{email}.*{inside.url}.*{inside.workspace}.*approver", laptop.cli("whoami").stdout, re.S)
    assert laptop.python("import stepwell; print(stepwell.Client().me()['name'])").stdout == f"{email}\n"
    assert "set STEPWELL_TOKEN" in laptop.cli("whoami", status=2, STEPWELL_URL=provider.url).stderr
    laptop.cli("logout")
    assert not file.exists()
    file.write_text(kept)
    assert f"stepwell login {inside.url}" in laptop.cli("whoami", status=2).stderr


def test_one_approves_through_the_provider_and_another_from_a_mail_on_a_phone(
    provider, mailpit, inside, login, new_visitor
):
    ana, bo = provider.account(login, [inside.workspace]), invite(inside, an_address("bo"))["email"]
    settings = {"prompt": "Pay {{ 1200 }} EUR?", "approvers": [f"group:{inside.workspace}", bo], "notify": [bo]}
    run = inside.begin(gate("ask", {**settings, "quorum": 2}))
    [mail] = mailpit.wait(bo)
    [link] = re.findall(r"http\S+/approvals/\S+", mail["Text"])
    assert "Pay 1200 EUR?" in mail["Text"]

    desk = new_visitor()
    desk.open(link)
    expect(desk.page.get_by_role("heading", name="Sign in to Stepwell")).to_be_visible()
    provider.sign_in(desk, login)
    desk.button("Approve").click()
    expect(desk.page.get_by_role("status")).to_contain_text("1 of the 2 approvals")

    phone = new_visitor(**PHONE)
    page = phone.open(link)
    phone.sign_in_by_code(mailpit, bo)
    expect(page.get_by_text("Pay 1200 EUR?")).to_be_visible()
    phone.button("Approve").tap()

    assert [vote["by"] for vote in inside.ended(run)["state"]["ask"]["votes"]] == [ana, bo]
    entries = inside.items("/audit", action="decide_gate")
    assert [(one["actor"], one["details"]["via"]) for one in entries] == [(bo, "web"), (ana, "web")]
    expect(desk.page.locator(".notice[data-tone=good]")).to_contain_text("Approved by")
