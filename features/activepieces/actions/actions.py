"""Runs a flow's PIECE and CODE steps, checks beforehand that they can run, and words their failures as a flow does."""

import asyncio
import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

from ....activities.processes.confined_tools import confined_step
from ....control.rendering.steps import in_template_thread
from ....engine.bodies import StepContext, StepResult
from ....engine.errors import OutcomeUnknown, StepError
from ....engine.jsondata import Json
from ....engine.limits import ERROR_CHARS
from ..catalogue import AI_PIECES, core_action, short_name, state_key
from ..format.compiler import connection_of
from ..format.tokens import expressions_in, secrets_in
from ..node.code import errors_of, install_for_code, run_code
from ..node.connections import StepConnections, connection_value
from ..node.host import Thrown
from ..node.pieces import built_in, completed, load_piece, run_action
from ..service import FlowRuns
from . import ai, helpers, http, storage, waiting
from .expressions import Resolver
from .javascript import Props, parsed_if_json, stringify, text_of

_MARK = "__apErrorVersion"

ACTIONS: dict[tuple[str, str], Callable[[StepContext, Props], Any]] = {
    key: action for module in (ai, helpers, http, storage, waiting) for key, action in module.ACTIONS.items()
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


async def run_native_step(
    context: StepContext, piece: str, version: str, action: str, props: dict[str, Json], connection: str | None
) -> StepResult:
    """An `activepieces.piece` step."""
    if own := built_in(piece, version, action, props):
        return StepResult(await http.send_request(context, Props(completed(own.find("action", action), props))))
    return await run_action(
        context, piece=piece, version=version, action=action, props=props, connection=connection, complete=True
    )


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
        await context.service(StepConnections).read(need["connection"])
    elif "packageJson" in need:
        await install_for_code(context, need["packageJson"])
    elif not core_action(need["piece"], need["action"]):
        confined = await confined_step(context)
        piece = await load_piece(context.workspace_id, need["piece"], need["version"], context.write, confined)
        piece.find("action", need["action"])
    elif any(expressions_in(need["input"])):
        return
    elif short_name(need["piece"]) in AI_PIECES:
        await ai.who_answers(context, Props(need["input"]))
    else:
        await context.service(FlowRuns).check_callable(waiting.flow_called(Props(need["input"])))


async def resolved(context: StepContext, data: Json, steps: list[str]) -> Json:
    """Gathers what the expressions in `data` name, and resolves them."""
    secrets: dict[tuple[str, str], Json] = {}
    for kind, name in dict.fromkeys((found.kind, found.name) for found in secrets_in(data)):
        is_variable = kind == "variables"
        secrets[kind, name] = await (
            asyncio.to_thread(context.secret, name) if is_variable else connection_value(context, name)
        )

    def resolve() -> Json:
        known = {name: value for name in steps if (value := context.read(state_key(name))) is not None}
        return Resolver(known, secrets).resolve(data)

    return await in_template_thread(resolve)


@contextmanager
def as_a_flow_fails(context: StepContext) -> Iterator[None]:
    """A flow retries any failure, bad input included, and one that goes on may read the status of an HTTP error."""
    try:
        yield
    except StepError as error:
        if error.fatal or isinstance(error, OutcomeUnknown):
            raise
        details = error.details if isinstance(error, Thrown) else {}
        told = context.step.continue_on_fail and details.get("status")
        raise StepError(_described(str(error), details) if told else str(error)) from None


def error_message(failure: str) -> str:
    """`error.message`, which is JSON in a string."""
    described = parsed_if_json(failure)
    return failure if isinstance(described, dict) and _MARK in described else _described(failure, {})


def _described(message: str, details: dict[str, Json]) -> str:
    described = {_MARK: 1, "message": message, "errorName": details.get("errorName", "Error"), "raw": message}
    if "status" in details:
        # It travels as the step's error, which would no longer be JSON if it were cut to that limit.
        short = f"the service answered {details['status']}"
        described |= {"message": short, "raw": short, "status": details["status"]}
        whole = described | {"responseBody": details.get("responseBody")}
        start = described | {"responseBody": text_of(details.get("responseBody"))[:500]}
        described = whole if len(stringify(whole)) < ERROR_CHARS else start
    return stringify(described)
