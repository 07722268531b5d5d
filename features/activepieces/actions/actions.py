"""Runs a flow's PIECE and CODE steps, and checks beforehand that they can run."""

import asyncio
import inspect
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from ....engine.context import StepContext, StepResult
from ....engine.errors import StepError
from ....engine.jsondata import Json
from ..connections import StepConnections
from ..format.catalogue import AI_PIECES, core_action, short_name
from ..format.starts import connection_of
from ..format.tokens import expressions_in
from ..node.code import run_code
from ..node.connections import read_connection
from ..node.pieces import load_piece, run_action
from ..node.preparing import errors_of, install_for_code
from ..service import FlowRuns
from . import ai, dates, helpers, http, storage, waiting
from .failures import as_a_flow_fails
from .props import Props
from .resolving import resolved

ACTIONS: dict[tuple[str, str], Callable[[StepContext, Props], Any]] = {
    key: action for module in (ai, dates, helpers, http, storage, waiting) for key, action in module.ACTIONS.items()
}


async def run_piece_step(
    context: StepContext, piece: str, version: str, action: str, input: Json, steps: list[str], property_settings: Json
) -> StepResult:
    with as_a_flow_fails(context):
        if native := ACTIONS.get((short_name(piece), action)):
            props = Props(await resolved(context, input, steps))
            is_async = inspect.iscoroutinefunction(native)
            given = await (native(context, props) if is_async else asyncio.to_thread(native, context, props))
        else:
            given = await run_action(
                context,
                piece=piece,
                version=version,
                action=action,
                props=await resolved(context, {key: item for key, item in input.items() if key != "auth"}, steps),
                connection=connection_of(input),
                property_settings=property_settings,
            )
    result = given if isinstance(given, StepResult) else StepResult(given)
    return replace(result, output={"output": result.output})


async def run_code_step(context: StepContext, code: str, package_json: Json, input: Json, steps: list[str]) -> Json:
    with as_a_flow_fails(context):
        inputs = await resolved(context, input, steps)
        return {"output": await run_code(context, code=code, package_json=package_json, inputs=inputs)}


async def check_needs(context: StepContext, needs: list[dict[str, Json]]) -> None:
    """Each need is one step's. Raises a StepError that names every step which cannot run."""
    steps: dict[str, tuple[dict[str, Json], list[str]]] = {}
    for need in needs:
        steps.setdefault(repr({**need, "step": None}), (need, []))[1].append(need["step"])
    errors = await errors_of(partial(_check, context, need) for need, _ in steps.values())
    faults = [
        f"{' and '.join(f'step {name!r}' for name in names[:5])} cannot run: {error}"
        for (_, names), error in zip(steps.values(), errors, strict=True)
        if error
    ]
    if faults:
        raise StepError("\n".join(faults), retry=False)


async def _check(context: StepContext, need: dict[str, Json]) -> None:
    if "variable" in need:
        await asyncio.to_thread(context.secret, need["variable"])
    elif "connection" in need:
        await read_connection(context.service(StepConnections), need["connection"])
    elif "packageJson" in need:
        await install_for_code(need["packageJson"], context.log)
    elif not core_action(need["piece"], need["action"]):
        piece = await load_piece(context.workspace_id, need["piece"], need["version"], context.write)
        piece.find("action", need["action"])
    elif any(expressions_in(need["input"])):
        return
    elif short_name(need["piece"]) in AI_PIECES:
        await ai.who_answers(context, Props(need["input"]))
    else:
        await context.service(FlowRuns).check_callable(waiting.flow_called(Props(need["input"])))
