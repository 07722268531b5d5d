"""`stepwell emit`"""

from typing import Annotated

import typer

from ..arguments import AsJson, DedupeKey, json_object, pairs
from ..calls import given, send
from ..output import report


def register(app: typer.Typer) -> None:
    app.command()(emit)


def emit(
    event: Annotated[str, typer.Argument(metavar="EVENT", help="The event's topic.")],
    typed: Annotated[
        list[str] | None, typer.Option("-i", metavar="KEY=VALUE", help="One field of the payload, as text.")
    ] = None,
    payload: Annotated[
        str | None,
        typer.Option("--payload", "--input", metavar="JSON|@FILE", help="The whole payload; -i is laid over it."),
    ] = None,
    dedupe_key: DedupeKey = None,
    as_json: AsJson = False,
) -> None:
    """Send an event, to start pipelines or wake steps."""
    request = given(event=event, payload=json_object("--payload", payload) | pairs("-i", typed), dedupeKey=dedupe_key)
    answer = send("POST", "events", body=request, needs_stack="the event")
    report(as_json, answer, f"{event}: already sent with this key" if answer["duplicate"] else f"{event}: sent")
