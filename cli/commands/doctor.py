"""`stepwell doctor`"""

import typer

from ..arguments import AsJson
from ..output import FAILED, report

_MARKS = {"ok": "✓", "note": "·", "problem": "✗"}


def register(app: typer.Typer) -> None:
    app.command()(doctor)


def doctor(as_json: AsJson = False) -> None:
    """Check the set-up: the home, the database, Temporal, your bodies, and the programs that steps use."""
    from ..doctor import findings

    found = list(findings())
    lines = (f"{_MARKS[finding.verdict]} {finding.subject}: {finding.detail}" for finding in found)
    report(as_json, {"items": [finding._asdict() for finding in found]}, "\n".join(lines))
    raise typer.Exit(FAILED if any(finding.verdict == "problem" for finding in found) else 0)
