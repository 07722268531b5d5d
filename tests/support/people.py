"""People, invited and signed in without a browser."""

import copy
import re
import uuid
from contextlib import closing

import httpx2

from stepwell.store.database import Database
from support.stack import ok
from support.waiting import wait_for


def an_address(name="ana"):
    """One that no other test has, since a person is above all workspaces."""
    return f"{name}-{uuid.uuid4().hex[:8]}@example.com"


def backdate(stack, table, column, seconds, **where):
    """Moves a time in the store back, so that no test waits for one."""
    change = table.update().filter_by(**where).values({column: table.c[column] - seconds})
    with closing(Database(stack.database_url)) as database:
        assert database.write_now(lambda connection: connection.execute(change).rowcount)


def refusal(answer, status=403):
    assert answer.status_code == status, answer.text
    return answer.json()["detail"]


def invite(stack, email, role="approver", groups=(), name=None):
    given = {"email": email, "role": role, "groups": list(groups), "name": name or email.partition("@")[0].title()}
    return ok(stack.api.post("/people", json=given))


def browser_of(stack):
    """A client that keeps cookies, and is nobody yet."""
    return httpx2.Client(base_url=stack.url, trust_env=False, timeout=60)


def sign_in(web, route="/api/session", **given):
    """From here on the client sends the session's proof, as the page does."""
    web.headers["X-Stepwell-Proof"] = ok(web.post(route, json=given))["proof"]
    return web


def mailed_code(mailpit, email, skip=0):
    """The first to come after so many mails."""

    def codes():
        return re.findall(r"Your code is (\d+)", "\n".join(mail["Text"] for mail in mailpit.mails(email)[skip:]))

    return wait_for(codes)[0]


def command_line_of(web):
    """The secret that `stepwell login` would keep, once the person at this browser has confirmed its code."""
    begun = ok(web.post("/api/logins"))
    ok(web.post("/api/logins/confirm", json={"code": begun["code"]}))
    return begun["secret"]


def person(stack, email, role="approver", groups=(), name=None):
    """The same stack, with its API and its command line turned to a new person, as after `stepwell login`.

    `.web` is their browser's session, and `.person` what the invitation gave.
    """
    theirs = copy.copy(stack)
    theirs.person = invite(stack, email, role, groups, name)
    theirs.web = sign_in(browser_of(stack), code=theirs.person["link"].partition("#")[2])
    secret = command_line_of(theirs.web)
    theirs.api = stack.client(secret, getattr(stack, "workspace", "default"))
    theirs.env = stack.env | {"STEPWELL_URL": stack.url, "STEPWELL_TOKEN": secret}
    return theirs
