"""`stepwell export`"""

import sys
from typing import Annotated

import typer

from ..arguments import TemplateId
from ..output import say


def register(app: typer.Typer) -> None:
    app.command()(export)


def export(
    template_id: TemplateId,
    format: Annotated[str, typer.Option("--format", metavar="F", help="native, or another tool's format.")] = "native",
    version: Annotated[str, typer.Option("--version", metavar="N", help="A number, or draft.")] = "published",
) -> None:
    """Print a pipeline as a file. In the format that it came in, that is the file as it was written."""
    from ..client import route
    from ..connection import connect

    query = {"format": format, "version": version}
    with connect() as api, api.stream("GET", route("templates", template_id, "export"), params=query) as response:
        content = response.read()
    if sys.stdout.isatty():
        say(content.decode(errors="replace"), end="")
    else:
        sys.stdout.buffer.write(content)
