"""`stepwell tokens`"""

from typing import Annotated

import typer

from ..arguments import AsJson
from ..listing import listing_group, print_items
from ..output import local_time, note, print_json, say

Name = Annotated[str, typer.Argument(metavar="NAME", help="Whose it is, as gates and the audit log name them.")]
Role = Annotated[str, typer.Option("--role", metavar="ROLE", help="admin, editor, operator, approver or viewer.")]


def register(app: typer.Typer) -> None:
    group = listing_group("Create, list and revoke the workspace's tokens.", list_tokens)
    group.command()(create)
    group.command()(revoke)
    app.add_typer(group, name="tokens")


def list_tokens(as_json: AsJson = False) -> None:
    """List the tokens' names and roles."""
    from ..connection import connect

    with connect() as api:
        print_items(
            api.items("/tokens"),
            as_json,
            ("NAME", "ROLE", "CREATED"),
            lambda token: (token["name"], token["role"], local_time(token["createdAt"])),
            "There are no named tokens: `stepwell tokens create NAME --role ROLE`.",
        )


def create(name: Name, role: Role, as_json: AsJson = False) -> None:
    """Make a token and print it, this once."""
    from ..connection import connect

    with connect() as api:
        made = api.post("/tokens", {"name": name, "role": role.strip().lower()})
    note(f"The token of {made['name']} ({made['role']}). It is not shown again.")
    print_json(made) if as_json else say(made["token"])


def revoke(name: Name, as_json: AsJson = False) -> None:
    """Stop a token from working, at once."""
    from ..client import route
    from ..connection import connect

    with connect() as api:
        api.request("DELETE", route("tokens", name))
    print_json({"name": name}) if as_json else say(f"{name}: revoked")
