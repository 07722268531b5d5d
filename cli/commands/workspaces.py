"""`stepwell workspaces`"""

from typing import Annotated

import typer

from ..arguments import AsJson
from ..calls import send
from ..listing import listed, listing_group, print_items
from ..output import report

Name = Annotated[str, typer.Argument(metavar="ID", help="Small letters, digits, - and _.")]


def register(app: typer.Typer) -> None:
    group = listing_group("Create and list workspaces. STEPWELL_WORKSPACE chooses one.", list_workspaces)
    group.command()(create)
    app.add_typer(group, name="workspaces")


def list_workspaces(as_json: AsJson = False) -> None:
    """List the workspaces that your token is good for."""
    print_items(listed("/api/workspaces"), as_json, ("ID",), lambda workspace: (workspace["id"],))


def create(name: Name, as_json: AsJson = False) -> None:
    """Create a workspace. Only the home's own token may."""
    made = send("POST", "api", "workspaces", body={"id": name})
    report(as_json, made, f"{name}: created. Work in it with STEPWELL_WORKSPACE={name}")
