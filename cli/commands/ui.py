"""`stepwell ui`"""

from typing import Annotated

import typer

from ...engine.errors import Refused
from ..arguments import AsJson
from ..output import report


def register(app: typer.Typer) -> None:
    app.command()(ui)


def ui(
    browse: Annotated[bool, typer.Option("--open", help="Open it in the browser too.")] = False, as_json: AsJson = False
) -> None:
    """Print a one-time link that signs a browser in to the web UI."""
    from ..connection import connect

    with connect() as api:
        if not api.server.lasting:
            raise Refused("The web UI needs a stack that is up. Start one with `stepwell up`, which prints a link.")
        link = api.post("/api/sign-in-links")["url"]
    report(as_json, {"url": link}, link)
    if browse:
        typer.launch(link)
