"""`stepwell tokens`"""

from typing import Annotated

import typer

from ..arguments import AsJson
from ..calls import send
from ..listing import listed, listing_group, print_items
from ..output import Record, local_time, note, report

Name = Annotated[str, typer.Argument(metavar="NAME", help="Whose it is, as gates and the audit log name them.")]
Role = Annotated[str, typer.Option("--role", metavar="ROLE", help="admin, editor, operator, approver or viewer.")]


def register(app: typer.Typer) -> None:
    group = listing_group("Create, list and revoke the workspace's tokens.", list_tokens)
    group.command()(create)
    group.command()(revoke)
    app.add_typer(group, name="tokens")


def list_tokens(as_json: AsJson = False) -> None:
    """List the tokens' names and roles."""

    def row(token: Record) -> tuple[str, ...]:
        return token["name"], token["role"], local_time(token["createdAt"])

    if_none = "There are no named tokens: `stepwell tokens create NAME --role ROLE`."
    print_items(listed("/tokens"), as_json, ("NAME", "ROLE", "CREATED"), row, if_none)


def create(name: Name, role: Role, as_json: AsJson = False) -> None:
    """Make a token and print it, this once."""
    made = send("POST", "tokens", body={"name": name, "role": role.strip().lower()})
    note(f"The token of {made['name']} ({made['role']}). It is not shown again.")
    report(as_json, made, made["token"])


def revoke(name: Name, as_json: AsJson = False) -> None:
    """Stop a token from working, at once."""
    send("DELETE", "tokens", name)
    report(as_json, {"name": name}, f"{name}: revoked")
