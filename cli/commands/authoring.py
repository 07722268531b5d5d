"""`stepwell graph`, `schema` and `init`"""

import json
from importlib.resources import files
from pathlib import Path
from typing import Annotated

import typer

from ...engine.errors import Refused
from ..output import print_json, say

_SCHEMA_FILE = "stepwell.schema.json"


def register(app: typer.Typer) -> None:
    for command in (graph, schema, init):
        app.command()(command)


def graph(file: Annotated[Path, typer.Argument(metavar="FILE")]) -> None:
    """Print a pipeline file as a Mermaid flowchart."""
    from ...app import load_registry
    from ...formats.mermaid import flowchart
    from ...formats.reading import read_pipeline
    from ...settings import Settings
    from ..pipeline_files import PipelineFile

    registry = load_registry(Settings.from_environment().bodies)
    say(flowchart(read_pipeline(PipelineFile(file).source, registry, file=str(file)).require()))


def schema() -> None:
    """Print the JSON Schema of pipeline files, with your own bodies, for an editor."""
    print_json(_schema())


def init(folder: Annotated[Path, typer.Argument(metavar="[FOLDER]")] = Path()) -> None:
    """Make a starter folder: a pipeline, its cases, and a schema for your editor."""
    starter = files("stepwell.cli") / "starter"
    made = {file.name: file.read_text(encoding="utf-8") for file in starter.iterdir() if file.name.endswith(".yaml")}
    made[f".{_SCHEMA_FILE}"] = json.dumps(_schema(), indent=1) + "\n"
    if taken := [name for name in made if (folder / name).exists()]:
        raise Refused(f"{folder / taken[0]} exists already, so nothing was written.")
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in made.items():
        (folder / name).write_text(text, encoding="utf-8")
    say(f"Wrote {', '.join(sorted(made))} in {folder.resolve()}. Next:")
    say(f"  stepwell test {folder}\n  stepwell run {folder / 'hello.yaml'}")


def _schema() -> object:
    from ...app import load_registry
    from ...formats.json_schema import pipeline_schema
    from ...settings import Settings

    return pipeline_schema(load_registry(Settings.from_environment().bodies))
