"""What is wrong with a flow's tree, or cannot run here, said of the step that has it."""

import re
from collections.abc import Iterator
from typing import TypeAlias

from ....engine.errors import Fault, Location, suggestion
from ....engine.jsondata import Json, normalise
from ....engine.validation import check_step_count
from ....engine.validation.wording import described
from ..piece_names import package_of, pinned
from .catalogue import NATIVE_TRIGGERS, NEED_THEIR_SERVER, OPERATORS, core_action, short_name
from .migrations import is_from_2023
from .starts import connection_of
from .tokens import FORMULA, expressions_in, free_variables
from .tree import (
    ACTION_TYPES,
    ALL_MATCH,
    CHILDREN,
    CODE,
    CONDITION,
    FALLBACK,
    FIRST_MATCH,
    LOOP,
    NEXT,
    PIECE,
    PIECE_TRIGGER,
    ROUTER,
    TRIGGER_TYPES,
    FlowStep,
    FlowVersion,
    Slot,
    Visit,
    inner_slots,
    map_at,
    text_slots,
    walk,
)

Problem: TypeAlias = tuple[str, str]
"""A message that follows the step's name, and a remedy."""

LOOP_DEPTH = 20
STEP_NAME = re.compile(r"[a-zA-Z_][a-zA-Z0-9_]{0,99}")
EXPORT_AGAIN = "Open the flow in a current Activepieces and export it again."
_DO_WITHOUT = "Replace the step, or mark it `skip`."


def check_flow(version: FlowVersion, at: Location) -> list[Fault]:
    if not isinstance(version.get("trigger"), dict):
        return [Fault(at, "The file holds no flow with a `trigger`.", EXPORT_AGAIN)]
    if "steps" in version:
        message = "The flow has a flat list of `steps`, and Activepieces nests each step in `nextAction`."
        return [Fault((*at, "steps"), message, EXPORT_AGAIN)]
    if is_from_2023(version):
        message = "The flow is in Activepieces' format of early 2023, with `${ }` references, which cannot be read."
        return [Fault((*at, "configs"), message, EXPORT_AGAIN)]
    visits = list(walk(Slot(version, "trigger"), (*at, "trigger")))
    faults = check_step_count(len(visits))
    names: set[str] = set()
    for visit in () if faults else visits:
        problems = list(shape_problems(visit.step, is_trigger=visit is visits[0], skipped=visit.skipped))
        if (name := str(visit.step.get("name"))) in names:
            problems.append(("another step has the same name.", "Rename one of them."))
        names.add(name)
        if not (problems or visit.skipped):
            problems += _obstacles(visit)
        faults += (fault_of(visit, *problem) for problem in problems)
    if unfinished := [one for one in visits if one.step.get("valid") is False and not one.skipped]:
        listed = ", ".join(str(one.step.get("name"))[:100] for one in unfinished[:20])
        message = f"Activepieces marks these steps as incomplete, so they may fail: {listed}."
        faults.append(Fault(unfinished[0].location, message, "Fill in their settings.", "warning"))
    return faults


def fault_of(visit: Visit, message: str, remedy: str) -> Fault:
    return Fault(visit.location, f"Step {str(visit.step.get('name'))[:128]!r}: {message}", remedy)


def shape_problems(step: FlowStep, *, is_trigger: bool, skipped: bool = False) -> Iterator[Problem]:
    name, kind, settings = step.get("name"), step.get("type"), step.get("settings")
    if not isinstance(name, str) or not STEP_NAME.fullmatch(name):
        yield "its name will not do.", "Use up to 100 letters, digits and underscores, and start with no digit."
    for path, slot in (((NEXT,), Slot(step, NEXT)), *inner_slots(step)):
        if not isinstance(slot.get(), dict | None):
            yield f"`{path[0]}` holds something that is no step.", "Write a step there, or null."
    if skipped and not is_trigger:
        return
    for key, value in _switches(step).items():
        if not isinstance(value, bool | None):
            yield f"`{key}` must be true or false, not {described(value)}.", "Write it without quotes."
    if kind not in (known := TRIGGER_TYPES if is_trigger else ACTION_TYPES):
        what = f"{kind[:128]!r} is not a type" if isinstance(kind, str) else "it has no `type`"
        yield f"{what} that Stepwell can run here.", f"The types are {', '.join(known)}."
    elif not isinstance(settings, dict):
        if kind != TRIGGER_TYPES[0]:
            yield "it has no `settings`.", EXPORT_AGAIN
    else:
        try:
            normalise([settings, step.get("displayName")])
        except ValueError as error:
            yield f"its settings cannot be kept: {error}.", "Change them."
            return
        if kind == ROUTER:
            yield from _router_problems(step, settings)
        elif not isinstance(settings.get("input"), dict | None):
            yield "its `input` is not a map.", "Write it as `{}` if it is empty."


def _switches(step: FlowStep) -> dict[str, Json]:
    options = map_at(step, "settings", "errorHandlingOptions")
    return {
        **{key: step.get(key) for key in ("skip", "idempotent")},
        **{key: map_at(options, key).get("value") for key in ("retryOnFailure", "continueOnFailure")},
    }


def _router_problems(step: FlowStep, settings: dict[str, Json]) -> Iterator[Problem]:
    branches, children = settings.get("branches"), step.get(CHILDREN)
    if settings.get("executionType") not in (FIRST_MATCH, ALL_MATCH):
        yield "its `executionType` is unknown.", f"Write {FIRST_MATCH} or {ALL_MATCH}."
    if not isinstance(branches, list) or not isinstance(children, list) or len(children) > len(branches):
        yield "its `children` do not match its `branches`.", "List one child, or null, for each branch."
        return
    for number, branch in enumerate(branches, 1):
        kind, groups = map_at(branch).get("branchType"), map_at(branch).get("conditions")
        if kind not in (CONDITION, FALLBACK):
            yield f"branch {number} has no known `branchType`.", f"Write {CONDITION} or {FALLBACK}."
        elif kind == CONDITION and not (isinstance(groups, list) and all(_is_group(group) for group in groups)):
            yield f"the `conditions` of branch {number} are not a list of lists of conditions.", EXPORT_AGAIN


def _is_group(group: Json) -> bool:
    return isinstance(group, list) and all(isinstance(condition, dict) for condition in group)


def _obstacles(visit: Visit) -> Iterator[Problem]:
    """What keeps a step of the right shape from running."""
    kind, settings = visit.step["type"], map_at(visit.step, "settings")
    if kind in (PIECE, PIECE_TRIGGER):
        yield from _piece_obstacles(settings, "actionName" if kind == PIECE else "triggerName")
    elif kind == CODE and not isinstance(map_at(settings, "sourceCode").get("code"), str):
        yield "it has no `sourceCode.code`.", EXPORT_AGAIN
    elif kind == LOOP and len(visit.loops) >= LOOP_DEPTH:
        yield f"loops may be nested {LOOP_DEPTH} deep, and this one is past that limit.", "Move it to a subflow."
    elif kind == ROUTER:
        tests = (branch["conditions"] for branch in settings["branches"] if branch["branchType"] == CONDITION)
        for operator in (one.get("operator") for groups in tests for group in groups for one in group):
            if operator not in OPERATORS:
                remedy = suggestion(str(operator)[:128], OPERATORS) or "Choose one for each condition."
                yield f"{str(operator)[:128]!r} is not an operator.", remedy
    resolved = [settings.get(key) for key in ("input", "items", "branches")]
    if any(FORMULA in slot.get() for slot in text_slots(resolved)):
        yield "it uses a formula, which Stepwell cannot evaluate.", "Write it as JavaScript inside `{{ }}`."
    for source in expressions_in(resolved):
        if "iterations" in source and any(one.name in visit.loops for one in free_variables(source)):
            yield "it reads `iterations` of a loop that it is in.", "Read them after the loop, or use the store piece."


def _piece_obstacles(settings: dict[str, Json], named: str) -> Iterator[Problem]:
    if lacking := [key for key in ("pieceName", named) if not (settings.get(key) and isinstance(settings[key], str))]:
        yield f"it has no `{lacking[0]}`.", "Finish the step, or mark it `skip`."
        return
    piece, action, version = settings["pieceName"], settings[named], settings.get("pieceVersion")
    if core_action(piece, action) or (named == "triggerName" and short_name(piece) in NATIVE_TRIGGERS):
        if map_at(settings, "input").get("webSearch") is True or map_at(settings, "input").get("use_proxy") is True:
            yield "Stepwell has no `webSearch` or `use_proxy` for it.", "Switch that off."
    elif short_name(piece) in NEED_THEIR_SERVER:
        yield f"{action[:128]} of {piece} needs an Activepieces server.", _DO_WITHOUT
    else:
        try:
            package_of(piece), pinned(str(version)), connection_of(map_at(settings, "input"))
        except ValueError as error:
            yield f"{error}.", "Correct the step's settings."
