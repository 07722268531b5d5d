"""`stepwell publish`"""

from typing import TYPE_CHECKING

import typer

from ...engine.errors import Fault, InvalidPipeline, Refused
from ..arguments import AsJson, PipelinePaths
from ..output import fault_from_json, note, print_json, say

if TYPE_CHECKING:
    from ..pipeline_files import PipelineFile


def register(app: typer.Typer) -> None:
    app.command()(publish)


def publish(paths: PipelinePaths, as_json: AsJson = False) -> None:
    """Publish pipelines, so that triggers and `run ID` start them."""
    from ..connection import connect
    from ..pipeline_files import find_pipelines

    files = find_pipelines(paths)
    _refuse_shared_ids(files)
    published = []
    faults: list[Fault] = []
    with connect() as api:
        for file in files:
            try:
                template = file.upload(api, publish=True)
            except Refused as error:
                faults += file.faults_in(error)
                continue
            published.append({**template, "file": str(file.path)})
            for warning in template.get("faults") or ():
                note(str(fault_from_json(warning)))
            outcome = "published as" if template["created"] else "unchanged at"
            (note if as_json else say)(f"{template['id']}: {outcome} version {template['version']}")
        if api.server.idle and api.listening() & {template["id"] for template in published}:
            note("No stack runs, so no trigger fires yet. Start `stepwell up`, and leave it running.")
    if faults:
        raise InvalidPipeline(faults)
    if as_json:
        print_json({"items": published})


def _refuse_shared_ids(files: "list[PipelineFile]") -> None:
    """The second would silently replace the first."""
    first_with: dict[str, PipelineFile] = {}
    for file in files:
        if isinstance(name := file.field("id"), str) and first_with.setdefault(name, file) is not file:
            raise Refused(f"{first_with[name].path} and {file.path} both have the id '{name}'. Nothing was published.")
