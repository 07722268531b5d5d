"""Arguments that several commands take."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from ..engine.errors import InvalidPipeline, Refused
from ..engine.limits import PIPELINE_BYTES, REQUEST_BYTES
from .pipeline_files import read_file, read_up_to

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, and nothing else, on stdout.")]
Detach = Annotated[bool, typer.Option("--detach", help="Print the run's id and return. Needs `stepwell up`.")]
Verbose = Annotated[bool, typer.Option("--verbose", "-v", help="Show the steps' output as it comes.")]
RunId = Annotated[str, typer.Argument(metavar="RUN", help="A run's id, or enough of its beginning.")]
DedupeKey = Annotated[str | None, typer.Option(metavar="KEY", help="A second request with this key does nothing new.")]
TemplateId = Annotated[str, typer.Argument(metavar="ID", help="A published pipeline's id.")]
PipelinePaths = Annotated[list[Path], typer.Argument(metavar="FILE...", help="Pipeline files, or folders of them.")]


def pairs(option: str, given: list[str] | None) -> dict[str, str]:
    values: dict[str, str] = {}
    for pair in given or ():
        key, equals, value = pair.partition("=")
        if not key or not equals:
            raise Refused(f"{option} takes KEY=VALUE, not {pair!r}.")
        if key in values:
            raise Refused(f"{option} gives '{key}' twice.")
        values[key] = value
    return values


def json_object(option: str, given: str | None) -> dict[str, Any]:
    """Reads JSON as typed, from `@FILE`, or from stdin for `@-`."""
    if given is None:
        return {}
    from ..engine.jsondata import type_name
    from ..formats.documents import decoded
    from ..formats.json_text import read_json

    is_file = given.startswith("@")
    try:
        text = decoded(_content(given[1:])) if is_file else given
        if not text.strip():
            raise Refused(f"{option} {given if is_file else 'as given'} is empty. Write {{}} for no values.")
        data = read_json(text)
    except InvalidPipeline as error:
        fault = error.faults[0]
        if is_file:
            raise Refused(f"{option} {given}, line {fault.line}: {fault.message} {fault.remedy}") from None
        cause = fault.message.removeprefix("The file is not valid JSON: ")
        raise Refused(f"{option} is not JSON: {cause} To read a file, write {option} @FILE.") from None
    if not isinstance(data, dict):
        raise Refused(f'{option} must be a JSON object such as {{"key": 1}}, not {type_name(data)}.')
    return data


def read_document(file: Path) -> Any:
    """The data in a YAML or JSON file."""
    from ..formats.documents import load_document

    try:
        return load_document(read_file(file, PIPELINE_BYTES)).data
    except InvalidPipeline as error:
        fault = error.faults[0]
        raise Refused(f"{file}, line {fault.line}: {fault.message} {fault.remedy}") from None


def _content(name: str) -> bytes:

    if name == "-":
        return read_up_to(sys.stdin.buffer, REQUEST_BYTES, "Standard input")
    return read_file(Path(name).expanduser(), REQUEST_BYTES)
