"""An eval against a server, which has the published version and runs the agents."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from ..engine.compiled import CompiledPipeline, lock
from ..engine.errors import InvalidPipeline, NotFound, Refused, StepwellError
from ..engine.jsondata import encode
from ..formats.registry import read_pipeline
from ..testing.eval_reports import EvalReport, report_of
from ..testing.evals import Evaluation, Options, Side
from ..testing.files import find_cases
from ..testing.suites import Suite
from .client import Api, route
from .output import Record

_POLL_SECONDS = 60


def suite_of(file: Path) -> Suite:
    if file.is_dir():
        raise Refused(f"{file} is a folder. An eval takes one pipeline, or its file of cases.")
    return Suite(find_cases([file])[0])


def evaluate(
    api: Api, suite: Suite, options: Options, on_try: Callable[[int, str], None] = lambda *_: None
) -> EvalReport:
    own = Side(suite.pipeline_path.name, suite.compiled)
    candidate = Side(options.model, suite.compiled, options.model) if options.model else own
    baseline = own if options.model else _published(api, suite)
    evaluation = Evaluation(suite.registry, candidate, baseline, options, partial(_ask, api))
    if not baseline:
        evaluation.notes[f"'{suite.compiled.definition.id}' is not published, so there is no baseline."] = None
    evaluation.run(suite.cases, on_try)
    return report_of(evaluation, suite.path)


def _published(api: Api, suite: Suite) -> Side | None:
    try:
        pipeline = api.get(route("templates", suite.compiled.definition.id))
    except NotFound:
        return None
    if not pipeline["definition"] or pipeline["deletedAt"]:
        return None
    label = f"published v{pipeline['version']}"
    try:
        definition = read_pipeline(encode(pipeline["definition"]), suite.registry, file=label).require()
    except InvalidPipeline as error:
        raise Refused(
            f"The published version cannot be played here, as when it needs STEPWELL_BODIES. {error}"
        ) from None
    return Side(label, CompiledPipeline(lock(definition, suite.registry)))


def _ask(api: Api, request: Record) -> Record:
    trial = api.post("/agent-trials", request)
    try:
        while not trial["ended"]:
            trial = api.get(route("agent-trials", trial["runId"]), wait=_POLL_SECONDS)
    finally:
        if not trial["ended"]:
            # After Ctrl-C, an agent must not go on spending for nobody.
            with suppress(StepwellError):
                api.post(route("runs", trial["runId"], "cancel"))
    return trial
