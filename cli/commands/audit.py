"""`stepwell audit`"""

import json
from typing import Annotated

import typer

from ..arguments import AsJson
from ..listing import Most, print_newest
from ..output import Record, local_time


def register(app: typer.Typer) -> None:
    app.command()(audit)


def audit(
    actor: Annotated[str | None, typer.Option(metavar="NAME", help="Only what this token did.")] = None,
    action: Annotated[str | None, typer.Option(metavar="NAME", help="Such as publish or decide_gate.")] = None,
    subject: Annotated[str | None, typer.Option(metavar="PATH", help="Such as templates/ID or secrets.")] = None,
    limit: Most = None,
    as_json: AsJson = False,
) -> None:
    """Show who published, ran, decided or changed what, newest first."""
    query, headings = {"actor": actor, "action": action, "subject": subject}, ("WHEN", "WHO", "DID", "TO", "DETAILS")
    print_newest("/audit", query, limit, as_json, headings, _row, "Nothing like that is recorded.")


def _row(entry: Record) -> tuple[str, ...]:
    details = " ".join(
        f"{name}={str(value)[:12] if name == 'digest' else value if isinstance(value, str) else json.dumps(value)}"
        for name, value in entry["details"].items()
    )
    return local_time(entry["at"]), entry["actor"], entry["action"], entry["subject"], details
