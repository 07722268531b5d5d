"""`stepwell sandbox`"""

import os
from typing import TYPE_CHECKING

import typer

from ...engine.errors import Refused
from ..calls import AsJson, listing_group
from ..output import report

if TYPE_CHECKING:
    from ...settings import Settings


def register(app: typer.Typer) -> None:
    group = listing_group("Show whether steps can be confined here, and turn the sandbox off or on.", status, "status")
    for command in (off, on):
        group.command()(command)
    app.add_typer(group, name="sandbox")


def status(as_json: AsJson = False) -> None:
    """Try the sandbox on this machine, and give the remedy if it does not work."""
    from ...activities.processes.probe import condition

    found = condition(_own_home())
    report(as_json, found._asdict(), f"The sandbox is {found.state}: {found.detail}.")


def off(as_json: AsJson = False) -> None:
    """Confine nothing in this home. Agents and editors then reach all that Stepwell's account can."""
    settings = _own_home()
    settings.make_home()
    settings.sandbox_off_file.write_text("While this file is here, no step is confined. See `stepwell sandbox`.\n")
    status(as_json)


def on(as_json: AsJson = False) -> None:
    """Confine steps again, from the next one that starts."""
    _own_home().sandbox_off_file.unlink(missing_ok=True)
    status(as_json)


def _own_home() -> "Settings":
    """It is a file in the home and has no route, so only the owner can change it."""
    from ...settings import Settings

    if os.environ.get("STEPWELL_URL", "").strip():
        raise Refused("`stepwell sandbox` works on a home's own files. Run it on the worker, without STEPWELL_URL.")
    return Settings.from_environment()
