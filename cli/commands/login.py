"""`stepwell login`, `logout` and `whoami`"""

import os
import sys
import time
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer

from ...engine.errors import Refused, StepwellError
from ..calls import AsJson, connect
from ..client import Api, Unreachable
from ..output import Record, local_time, note, report

if TYPE_CHECKING:
    from ..saved_login import SavedLogin

_POLL_SECONDS = 1
_MOST_SECONDS = 660
"""A little more than the server gives a code, which then says so itself."""


def register(app: typer.Typer) -> None:
    for command in (login, logout, whoami):
        app.command()(command)


def login(
    url: Annotated[str, typer.Argument(metavar="URL", help="The server, such as https://stepwell.example.com.")],
    browse: Annotated[bool, typer.Option("--open/--no-open", help="Open the browser, if there is one.")] = True,
    as_json: AsJson = False,
) -> None:
    """Sign in to a server as yourself, through a browser on any device. Commands then go to that server."""
    from ...settings import Settings
    from ..connection import is_loopback, remote
    from ..saved_login import SavedLogin, server_address

    settings, url = Settings.from_environment(), server_address(url, "URL")
    earlier = SavedLogin.read(settings)
    if url.startswith("http:") and not is_loopback(url):
        note(f"{url} is not HTTPS, so whoever sees the traffic can act as you.")
    with remote(url, "") as api:
        begun = api.post("/api/logins")
    if not {"secret", "code"} <= begun.keys():
        raise StepwellError(f"{url} does not answer as a Stepwell server does.")
    page = f"{url}/sign-in/cli"
    note(f"Open {page} in a browser, on any device, and type this code: {begun['code']}")
    # Without a display, the system would start a text browser in this very terminal.
    has_display = sys.platform == "darwin" or os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
    if browse and has_display and sys.stderr.isatty():
        typer.launch(page)
    with remote(url, begun["secret"]) as api:
        workspaces = _once_confirmed(api)
    wanted = os.environ.get("STEPWELL_WORKSPACE")
    saved = SavedLogin(url, begun["secret"], wanted if wanted and wanted in workspaces else workspaces[0])
    saved.save(settings)
    if earlier:
        _end(earlier)
    with remote(url, saved.secret, saved.workspace) as api:
        me = api.get("/me")
    report(as_json, {**me, "url": url}, f"Signed in as {_described(me, url)}")
    if others := [name for name in workspaces if name != saved.workspace]:
        note(f"STEPWELL_WORKSPACE chooses another of your workspaces: {', '.join(others)}.")
    for name in ("STEPWELL_TOKEN", "STEPWELL_URL"):
        if os.environ.get(name, "").strip().rstrip("/") not in ("", url):
            note(f"{name} is set, and comes before this login.")


def _once_confirmed(api: Api) -> list[str]:
    deadline = time.monotonic() + _MOST_SECONDS
    while time.monotonic() < deadline:
        with suppress(Unreachable):
            if workspaces := api.get("/api/logins/own")["workspaces"]:
                return list(workspaces)
        time.sleep(_POLL_SECONDS)
    raise Unreachable("The server has stopped answering. Run `stepwell login` again.")


def _end(saved: "SavedLogin") -> None:
    from ..connection import remote

    try:
        with remote(saved.url, saved.secret) as api:
            api.request("DELETE", "/api/session")
    except StepwellError as error:
        note(f"The login to {saved.url} is forgotten here, but the server keeps it until it expires: {error}")


def logout(as_json: AsJson = False) -> None:
    """End the login, here and on its server. Commands then go to this machine's home again."""
    from ...settings import Settings
    from ..saved_login import SavedLogin

    settings = Settings.from_environment()
    if not (saved := SavedLogin.read(settings)):
        raise Refused("You are not signed in to any server.")
    settings.login_file.unlink(missing_ok=True)
    _end(saved)
    report(as_json, {"url": saved.url}, f"Signed out of {saved.url}")


def whoami(as_json: AsJson = False) -> None:
    """Say who commands act as, on which server, and with which role."""
    with connect() as api:
        me, url = api.get("/me"), api.server.locate().url if api.server.lasting else None
    report(as_json, {**me, "url": url}, _described(me, url))


def _described(me: Record, url: str | None) -> str:
    who = f"{me['fullName']} <{me['name']}>" if me["fullName"] else me["name"]
    facts = {
        "Server": url,
        "Workspace": me["workspace"],
        "Role": me["role"],
        "Groups": ", ".join(me["groups"]),
        "Expires": me["expiresAt"] and local_time(me["expiresAt"]),
    }
    kind = {"owner": " (the owner)", "token": " (a token)"}.get(me["kind"], "")
    return "\n".join((who + kind, *(f"  {name:<10} {value}" for name, value in facts.items() if value)))
