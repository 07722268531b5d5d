"""`stepwell versions`"""

from pathlib import Path
from typing import Annotated

import typer

from ..arguments import AsJson, TemplateId
from ..calls import fetch, send
from ..listing import listed, print_items
from ..output import Record, fault_from_json, local_time, note, print_json, report, say

_WHICH = "A number, draft or published."


def register(app: typer.Typer) -> None:
    group = typer.Typer(help="List, compare and roll back a pipeline's versions.", no_args_is_help=True)
    group.command("list")(list_versions)
    for command in (diff, rollback, draft, publish, discard):
        group.command()(command)
    app.add_typer(group, name="versions")


def list_versions(template_id: TemplateId, as_json: AsJson = False) -> None:
    """List the draft and the locked versions, newest first."""
    from ..client import route

    found = listed(route("templates", template_id, "versions"))
    print_items(found, as_json, ("VERSION", "DIGEST", "SAVED", "BY", "NOTE"), _row)


def _row(version: Record) -> tuple[str, ...]:
    remark = f"version {version['restoredFrom']} again" if version["restoredFrom"] else ""
    digest = version["digest"][:12] if version["valid"] else "invalid"
    return version["version"] or "draft", digest, local_time(version["createdAt"]), version["createdBy"], remark


def diff(
    template_id: TemplateId,
    old: Annotated[str | None, typer.Argument(metavar="[FROM]", help=_WHICH)] = None,
    new: Annotated[str | None, typer.Argument(metavar="[TO]", help=f"{_WHICH} By default, the latest.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show what changed. By default, in the draft if there is one, and else in the published version."""
    changes = fetch("templates", template_id, "diff", **{"from": old, "to": new})
    if as_json:
        print_json(changes)
    elif changes["diff"]:
        say(changes["diff"], end="")
    else:
        note("They are the same.")


def rollback(
    template_id: TemplateId,
    version: Annotated[int | None, typer.Argument(metavar="[VERSION]", help="By default, the one before.")] = None,
    as_json: AsJson = False,
) -> None:
    """Publish an earlier version again, under a new number. Open runs keep theirs."""
    _report(send("POST", "templates", template_id, "rollback", body={"version": version}), as_json)


def draft(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A pipeline file.")], as_json: AsJson = False
) -> None:
    """Save a file as its pipeline's draft, even if it has faults."""
    from ..connection import connect
    from ..pipeline_files import PipelineFile

    with connect() as api:
        _report(PipelineFile(file).upload(api), as_json)


def publish(
    template_id: TemplateId,
    force: Annotated[bool, typer.Option("--force", help="Even if a version was published since it was begun.")] = False,
    as_json: AsJson = False,
) -> None:
    """Publish the draft."""
    _report(send("POST", "templates", template_id, "publish", body={"force": force}), as_json)


def discard(template_id: TemplateId, as_json: AsJson = False) -> None:
    """Throw the draft away."""
    send("DELETE", "templates", template_id, "draft")
    report(as_json, {"id": template_id}, f"{template_id}: draft discarded")


def _report(saved: Record, as_json: bool) -> None:
    for fault in saved["faults"]:
        note(str(fault_from_json(fault)))
    if saved["version"] is None:
        outcome = "saved as the draft" if saved["valid"] else "saved as the draft, which is invalid"
    elif saved["created"] and saved["restoredFrom"]:
        outcome = f"version {saved['restoredFrom']} published again, as version {saved['version']}"
    else:
        outcome = f"{'published as' if saved['created'] else 'unchanged at'} version {saved['version']}"
    report(as_json, saved, f"{saved['id']}: {outcome}")
