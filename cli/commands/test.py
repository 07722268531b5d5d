"""`stepwell test`"""

from pathlib import Path
from typing import Annotated

import typer

from ...engine.errors import Refused
from ...testing.files import cases_beside, find_cases, names_cases
from ..arguments import AsJson
from ..output import FAILED, Record, counted, print_json, say


def register(app: typer.Typer) -> None:
    app.command("test")(run_cases)


def run_cases(
    paths: Annotated[
        list[Path] | None, typer.Argument(metavar="[PATH]...", help="Pipelines, their files of cases, or folders.")
    ] = None,
    junit: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write the results as JUnit XML.")] = None,
    from_run: Annotated[
        str | None, typer.Option(metavar="RUN", help="Write a case from this run: beside PATH, or else to stdout.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Run the cases in NAME.test.yaml, with no server and no waiting."""
    if from_run is not None:
        _record(from_run, paths or [])
        return
    from ...testing.suites import Suite, write_junit

    suites = [Suite(path) for path in find_cases(paths or [Path()])]
    results = {str(suite.path): [suite.play(case) for case in suite.cases] for suite in suites}
    report = [suite.report(results[str(suite.path)]) for suite in suites]
    if junit:
        write_junit(junit, results)
    failed = [bool(result.problems) for of_file in results.values() for result in of_file]
    if as_json:
        print_json({"passed": failed.count(False), "failed": failed.count(True), "files": report})
    else:
        for about in report:
            _print_report(about)
        say(f"\n{counted(len(failed), 'case')}: {failed.count(False)} passed, {failed.count(True)} failed.")
    raise typer.Exit(FAILED if any(failed) else 0)


def _print_report(about: Record) -> None:
    say(about["file"])
    for case in about["cases"]:
        say("\n      ".join([f"  {'✗' if case['problems'] else '✓'} {case['name']}", *case["problems"]]))
    for key, what in (
        ("stepsNotReached", "Steps that no case reached"),
        ("routesNotTaken", "Routes that no case took"),
    ):
        if about[key]:
            say(f"  {what}: {', '.join(about[key])}")


def _record(run_id: str, paths: list[Path]) -> None:
    from ...app import load_registry
    from ...engine.definition import PipelineDefinition
    from ...formats.yaml_writing import write_yaml
    from ...settings import Settings
    from ...testing.cases import case_from_run
    from ..client import route
    from ..connection import connect

    with connect() as api:
        run = api.get(route("runs", run_id))
        definition = PipelineDefinition.model_validate(api.get(route("runs", run["id"], "definition")))
        nodes = list(api.items(route("runs", run["id"], "tree")))
        registry = load_registry(Settings.from_environment().bodies)
        case = case_from_run(
            run, definition, nodes, lambda node: api.get(route("runs", run["id"], "nodes", str(node["seq"]))), registry
        )
    text = write_yaml({"cases": [case]}).decode()
    if not paths:
        say(text, end="")
        return
    target = paths[0] if names_cases(paths[0]) else cases_beside(paths[0])
    if target.exists():
        raise Refused(f"{target} exists. Leave out the path, and copy the case into it from the output.")
    target.write_text(text, encoding="utf-8")
    say(f"Wrote {target}.")
