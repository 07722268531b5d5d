"""`stepwell publish`, `export`, `templates` and `versions`"""

import sys
from pathlib import Path
from typing import Annotated

import typer

from ...engine.errors import Fault, InvalidPipeline, Refused
from ..calls import AsJson, PipelinePaths, TemplateId, connect, fetch, listed, listing_group, print_items, send
from ..client import route
from ..output import Record, local_time, note, note_faults, print_json, report, say
from ..pipeline_files import PipelineFile, find_pipelines

_WHICH = "A number, draft or published."


def register(app: typer.Typer) -> None:
    app.command()(publish)
    app.command()(export)

    group = listing_group("List published pipelines, and switch them on or off.", list_templates)
    group.command()(enable)
    group.command()(disable)
    app.add_typer(group, name="templates")

    group = typer.Typer(help="List, compare and roll back a pipeline's versions.", no_args_is_help=True)
    group.command("list")(list_versions)
    for command in (diff, rollback, draft):
        group.command()(command)
    group.command("publish")(publish_draft)
    group.command()(discard)
    app.add_typer(group, name="versions")


def publish(paths: PipelinePaths, as_json: AsJson = False) -> None:
    """Publish pipelines, so that triggers and `run ID` start them."""
    files = find_pipelines(paths)
    _refuse_shared_ids(files)
    published = []
    faults: list[Fault] = []
    with connect() as api:
        for file in files:
            try:
                pipeline = file.upload(api, publish=True)
            except Refused as error:
                faults += file.faults_in(error)
                continue
            published.append({**pipeline, "file": str(file.path)})
            note_faults(pipeline)
            outcome = "published as" if pipeline["created"] else "unchanged at"
            (note if as_json else say)(f"{pipeline['id']}: {outcome} version {pipeline['version']}{_how(pipeline)}")
        if api.server.idle and api.listening() & {pipeline["id"] for pipeline in published}:
            note("No stack runs, so no trigger fires yet. Start `stepwell up`, and leave it running.")
    if faults:
        raise InvalidPipeline(faults)
    if as_json:
        print_json({"items": published})


def _refuse_shared_ids(files: list[PipelineFile]) -> None:
    """The second would silently replace the first."""
    first_with: dict[str, PipelineFile] = {}
    for file in files:
        if isinstance(name := file.field("id"), str) and first_with.setdefault(name, file) is not file:
            raise Refused(f"{first_with[name].path} and {file.path} both have the id '{name}'. Nothing was published.")


def export(
    template_id: TemplateId,
    format: Annotated[str, typer.Option("--format", metavar="F", help="native, or another tool's format.")] = "native",
    version: Annotated[str, typer.Option("--version", metavar="N", help="A number, or draft.")] = "published",
) -> None:
    """Print a pipeline as a file. In the format that it came in, that is the file as it was written."""
    query = {"format": format, "version": version}
    with connect() as api, api.stream("GET", route("templates", template_id, "export"), params=query) as response:
        content = response.read()
    if sys.stdout.isatty():
        say(content.decode(errors="replace"), end="")
    else:
        sys.stdout.buffer.write(content)


def list_templates(as_json: AsJson = False) -> None:
    """List the published pipelines."""

    def row(pipeline: Record) -> tuple[object, ...]:
        return pipeline["id"], pipeline["version"] or "draft", "yes" if pipeline["enabled"] else "no", pipeline["name"]

    print_items(listed("/templates"), as_json, ("ID", "VERSION", "ENABLED", "NAME"), row)


def enable(template_id: TemplateId, as_json: AsJson = False) -> None:
    """Let a pipeline start again."""
    _switch(template_id, True, as_json)


def disable(template_id: TemplateId, as_json: AsJson = False) -> None:
    """Refuse new runs of a pipeline. Open ones go on."""
    _switch(template_id, False, as_json)


def _switch(template_id: str, enabled: bool, as_json: bool) -> None:
    pipeline = send("PATCH", "templates", template_id, body={"enabled": enabled})
    report(as_json, pipeline, f"{template_id}: {'enabled' if enabled else 'disabled'}")


def list_versions(template_id: TemplateId, as_json: AsJson = False) -> None:
    """List the draft and the locked versions, newest first."""
    found = listed(route("templates", template_id, "versions"))
    print_items(found, as_json, ("VERSION", "DIGEST", "SAVED", "BY", "NOTE"), _row)


def _row(version: Record) -> tuple[str, ...]:
    again = f"version {version['restoredFrom']} again" if version["restoredFrom"] else ""
    remark = ", ".join(filter(None, (again, "confined" if version["confined"] else "")))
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
    report_saved(send("POST", "templates", template_id, "rollback", body={"version": version}), as_json)


def draft(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A pipeline file.")], as_json: AsJson = False
) -> None:
    """Save a file as its pipeline's draft, even if it has faults."""
    with connect() as api:
        report_saved(PipelineFile(file).upload(api), as_json)


def publish_draft(
    template_id: TemplateId,
    force: Annotated[bool, typer.Option("--force", help="Even if a version was published since it was begun.")] = False,
    as_json: AsJson = False,
) -> None:
    """Publish the draft."""
    report_saved(send("POST", "templates", template_id, "publish", body={"force": force}), as_json)


def discard(template_id: TemplateId, as_json: AsJson = False) -> None:
    """Throw the draft away."""
    send("DELETE", "templates", template_id, "draft")
    report(as_json, {"id": template_id}, f"{template_id}: draft discarded")


def report_saved(saved: Record, as_json: bool) -> None:
    note_faults(saved)
    if saved["version"] is None:
        outcome = "saved as the draft" if saved["valid"] else "saved as the draft, which is invalid"
    elif saved["created"] and saved["restoredFrom"]:
        outcome = f"version {saved['restoredFrom']} published again, as version {saved['version']}"
    else:
        outcome = f"{'published as' if saved['created'] else 'unchanged at'} version {saved['version']}"
    report(as_json, saved, f"{saved['id']}: {outcome}{_how(saved)}")


def _how(version: Record) -> str:
    return ", which runs confined" if version["confined"] and version["version"] else ""
