"""`stepwell validate`"""

import typer

from ..arguments import AsJson, PipelinePaths
from ..output import REFUSED, fault_as_json, print_json, say


def register(app: typer.Typer) -> None:
    app.command()(validate)


def validate(paths: PipelinePaths, as_json: AsJson = False) -> None:
    """Check pipeline files. Needs no server."""
    from ...app import load_registry
    from ...settings import Settings
    from ..pipeline_files import find_pipelines

    registry = load_registry(Settings.from_environment().bodies)
    results = []
    for file in find_pipelines(paths):
        faults = file.faults(registry)
        valid = all(fault.severity != "error" for fault in faults)
        results.append({"file": str(file.path), "valid": valid, "faults": [fault_as_json(fault) for fault in faults]})
        if not as_json:
            say("\n".join([*map(str, faults), *([f"{file.path}: valid"] if valid else [])]))
    if as_json:
        print_json({"items": results})
    if not all(result["valid"] for result in results):
        raise typer.Exit(REFUSED)
