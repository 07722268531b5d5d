"""Which fields a step may have, given its kind and its other fields; and the patterns of `files` and `artifacts`."""

from collections.abc import Callable
from pathlib import PureWindowsPath

from ..definition import PipelineDefinition, StateReducer, StepKind
from ..durations import parse_duration
from ..errors import Location
from ..jsondata import encode
from ..results import ENDS_BY_ITSELF
from ..templates.analysis import is_template
from .settings import schema_problem
from .subjects import Subject


def check_step(subject: Subject, definition: PipelineDefinition) -> None:
    step = subject.step
    if subject.knows("kind"):
        _check_fields_of_kind(subject)
        _check_work(subject)
    if step.reducer is not StateReducer.OVERRIDE and step.output_key is None and subject.knows("outputKey"):
        subject.error(("reducer",), "`reducer` has no key to fold into.", "Add `outputKey`, or remove `reducer`.")
    if step.output_schema is not None and (problem := schema_problem(encode(step.output_schema))):
        subject.error(("outputSchema", *problem[0]), f"`outputSchema` {problem[1]}", problem[2])
    check_globs(step.artifacts, ("artifacts",), "the run's directory", subject.error)
    _check_timeout(subject, definition)
    _check_repeat(subject)


def _check_fields_of_kind(subject: Subject) -> None:
    step = subject.step
    if step.kind in (StepKind.TRIGGER, StepKind.TERMINAL) and subject.at[:-1] != ("steps",):
        place = "`finally`" if len(subject.at) == 2 else "nested steps"
        subject.error(("kind",), f"a {step.kind} step cannot be in {place}.", "Move it to the main steps.")
    if step.kind is StepKind.TRIGGER and step.after:
        subject.error(("after",), "a trigger step starts the run, so nothing comes before it.", "Remove `after`.")
    if step.kind is not StepKind.TRIGGER and step.event is not None:
        subject.error(("event",), "only a trigger step has `event`.", "Add `kind: trigger`, or remove it.")
    if step.kind is not StepKind.FOR_EACH:
        given = {
            "items": step.items is not None,
            "itemKey": step.item_key != "item",
            "concurrency": step.concurrency != 8,
            "rate": step.rate is not None,
        }
        if keys := [key for key, is_given in given.items() if is_given]:
            message = f"only a forEach step has {' and '.join(f'`{key}`' for key in keys)}."
            subject.error((keys[0],), message, "Add `kind: forEach`, or do without.")
    elif step.items is None and subject.knows("items"):
        subject.error((), "a forEach step needs `items`.", 'Add a list, or a placeholder: `items: "{{ files }}"`.')


def _check_work(subject: Subject) -> None:
    step = subject.step
    if not subject.knows("bodyKey") or subject.findings.is_unread((*subject.at, "steps")):
        return
    has_body, has_steps = step.body_key is not None, step.steps is not None
    repeats = step.repeat is not None or not subject.knows("repeat")
    if step.kind is StepKind.TERMINAL and (has_body or has_steps):
        key = "bodyKey" if has_body else "steps"
        subject.error((key,), f"a terminal step has no `{key}`.", "Do the work in a step before it, or use `join`.")
    elif has_body and has_steps:
        subject.error(("steps",), "it has both `bodyKey` and nested `steps`.", "Keep one of them.")
    elif has_steps and not step.steps:
        subject.error(("steps",), "its nested `steps` are empty.", "List at least one step.")
    elif has_steps and step.kind is not StepKind.FOR_EACH and not repeats and step.items is None:
        subject.error(("steps",), "only a loop has nested `steps`.", "Add `kind: forEach` or `repeat`.")
    elif not has_body and not has_steps and step.kind in (StepKind.LISTEN, StepKind.ROUTER, StepKind.FOR_EACH):
        loops = repeats or step.kind is StepKind.FOR_EACH
        other = "nested `steps`" if loops else "`kind: join` if it only waits for other steps"
        subject.error((), "it has nothing to run.", f"Add `bodyKey`, or {other}.")
    elif not has_body:
        given = {
            "with": step.settings,
            "artifacts": step.artifacts,
            "queue": step.queue,
            "idempotent": step.idempotent is not None,
            "repeat": step.repeat and not has_steps,
        }
        remedy = "Move it to a nested step." if has_steps else "Remove it, or move it to a step with `bodyKey`."
        for key in filter(given.get, given):
            subject.error((key,), f"`{key}` needs a body, and this step has none.", remedy)


def _check_timeout(subject: Subject, definition: PipelineDefinition) -> None:
    step, limit = subject.step, definition.suspended_step_timeout
    body = subject.body
    if not (body and body.safety_net) or body.waits_for in (None, *ENDS_BY_ITSELF) or step.await_approval:
        return
    is_known = subject.knows("awaitApproval") and not subject.findings.is_unread(("suspendedStepTimeout",))
    if is_known and step.timeout and parse_duration(step.timeout) > parse_duration(limit):
        subject.error(
            ("timeout",),
            f"its `timeout` of {step.timeout} is never reached: `suspendedStepTimeout` fails the run after {limit}.",
            "Raise the pipeline's `suspendedStepTimeout`, shorten `timeout`, or set `awaitApproval: true`.",
        )


def _check_repeat(subject: Subject) -> None:
    repeat = subject.step.repeat
    if repeat is None or repeat.until is not None or not subject.knows("repeat"):
        return
    inside = subject.nested.subjects if subject.nested else [subject]
    may_be_gate = (
        one.body.waits_for == "gate" if one.body else one.step.body_key or not one.knows("bodyKey") for one in inside
    )
    if not any(may_be_gate):
        message = "`repeat` has no `until` and no gate to send the work back, so it runs once."
        subject.warn(("repeat",), message, 'Add `until: "{{ ... }}"`.')


def leaves_folder(path: str) -> bool:
    # Windows' rules take both kinds of slash, so they cover a file written anywhere.
    parsed = PureWindowsPath(path)
    return bool(parsed.anchor) or ".." in parsed.parts or path.startswith("~/")


def check_globs(globs: list[str], at: Location, folder: str, error: Callable[[Location, str, str], None]) -> None:
    for index, glob in enumerate(globs):
        remedy = f"Write a pattern relative to {folder}, as in reports/*.csv."
        if not PureWindowsPath(glob.strip()).parts or "\0" in glob:
            error((*at, index), f"`{at[-1]}` has the pattern {glob[:200]!r}, which names no file.", remedy)
        elif leaves_folder(glob):
            error((*at, index), f"`{at[-1]}` has the pattern {glob[:200]!r}, which leaves {folder}.", remedy)
        elif is_template(glob):
            error((*at, index), f"`{at[-1]}` takes no templates.", "Use * for the part that varies.")
