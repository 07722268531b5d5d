"""`stepwell backup` and `stepwell restore`"""

from pathlib import Path
from typing import Annotated

import typer

from ..arguments import AsJson
from ..output import counted, print_json, report, say


def register(app: typer.Typer) -> None:
    app.command()(backup)
    app.command()(restore)


def backup(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The new archive, such as stepwell.tar.gz.")],
    as_json: AsJson = False,
) -> None:
    """Copy the whole home into one archive, with its keys. The stack may be up."""
    from ...settings import Settings
    from ..stack.backups import back_up

    open_runs = back_up(Settings.from_environment(), file)
    said = f"Wrote {file}, with {counted(open_runs, 'open run')}. It holds the home's keys, so keep it private."
    report(as_json, {"file": str(file), "openRuns": open_runs}, said)


def restore(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="An archive from `stepwell backup`.")],
    move: Annotated[
        bool, typer.Option("--move", help="Accept that agents' checkouts still name the home's old path.")
    ] = False,
    resume: Annotated[
        bool, typer.Option("--resume", help="Accept that open runs may repeat steps that are not idempotent.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Unpack a backup into STEPWELL_HOME, which must be new or empty."""
    from ...settings import Settings
    from ..stack.backups import restore_home

    settings = Settings.from_environment()
    made = restore_home(settings, file, move=move, resume=resume)
    if as_json:
        print_json({"home": str(settings.home), "madeAt": made.at, "openRuns": made.open_runs})
        return
    say(f"Restored {settings.home} as it was at {made.at}, with {counted(made.open_runs, 'open run')}.")
    if made.open_runs:
        say("A worker carries them on from there. First, under `stepwell up --no-worker`, cancel any that got further.")
