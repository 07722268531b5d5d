"""`stepwell emit`"""

from typing import Annotated

import typer

from ..arguments import AsJson, DedupeKey, json_object, pairs
from ..output import print_json, say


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
    from ..connection import connect, note_if_idle

    request = {"event": event, "payload": json_object("--payload", payload) | pairs("-i", typed)}
    with connect() as api:
        answer = api.post("/events", {**request, "dedupeKey": dedupe_key})
        note_if_idle(api, "the event")
    if as_json:
        print_json(answer)
    else:
        say(f"{event}: already sent with this key" if answer.get("duplicate") else f"{event}: sent")
