"""The counterparts, in a flow, of a native pipeline's templates, triggers and bodies."""

import json
from collections.abc import Mapping
from datetime import UTC, datetime

from jinja2 import nodes

from ....engine.definition import PipelineDefinition, Step
from ....engine.durations import parse_duration
from ....engine.jsondata import Json, as_text, with_texts
from ....engine.templates.analysis import is_template, parse_template
from ....engine.triggers import ScheduleTrigger, WebhookTrigger
from ..piece_names import package_of, pinned
from ..triggers.kinds import PieceTrigger
from .tree import CODE, EMPTY, PIECE, PIECE_TRIGGER, FlowStep

_COMPARISONS = {"eq": "===", "ne": "!==", "gt": ">", "gteq": ">=", "lt": "<", "lteq": "<="}
_METHODS = {"upper": ".toUpperCase()", "lower": ".toLowerCase()", "trim": ".trim()"}
PIECE_VERSIONS = {
    "approval": "0.1.12",
    "delay": "0.4.1",
    "flow-helper": "0.1.0",
    "forms": "0.5.1",
    "http": "0.13.3",
    "schedule": "0.1.5",
    "store": "0.6.20",
    "subflows": "0.7.0",
    "webhook": "0.1.43",
}
_INPUT = "trigger['output']"


class Untranslatable(Exception):
    """Its message follows the step's name."""


def translated(data: Json, names: Mapping[str, str], *, is_url: bool = False) -> Json:
    """`names` gives the JavaScript for each name that a template may use."""
    return with_texts(data, lambda text: _text(text, names, is_url) if is_template(text) else text)


def _text(template: str, names: Mapping[str, str], is_url: bool) -> str:
    match parse_template(template).body:
        case [nodes.Output(nodes=parts)]:
            pass
        case _:
            raise Untranslatable("a template of its has `{% %}`")
    text = ""
    for part in parts:
        if isinstance(part, nodes.TemplateData) and "{{" not in part.data:
            text += part.data
        elif "{{" in (source := _script(part, names)) or "}}" in source:
            raise Untranslatable("a flow cannot hold literal double braces")
        else:
            text += f"{{{{ encodeURIComponent({source}) }}}}" if is_url and text else f"{{{{ {source} }}}}"
    return text


def _script(node: nodes.Node, names: Mapping[str, str], guard: str = "") -> str:
    match node:
        case nodes.Const(value=value):
            return json.dumps(value, ensure_ascii=False)
        case nodes.Name(name=name) if name in names:
            return names[name]
        case nodes.Name(name=name):
            raise Untranslatable(f"'{name}' has no counterpart there")
        case nodes.Getattr(node=nodes.Name(name="secrets"), attr=name) if not guard:
            return f"variables[{name!r}]"
        case nodes.Getattr(node=inner, attr=key) | nodes.Getitem(node=inner, arg=nodes.Const(value=key)):
            return f"{_operand(inner, names, guard)}{guard}[{json.dumps(key, ensure_ascii=False)}]"
        case nodes.Compare(expr=left, ops=[nodes.Operand(op=op, expr=right)]) if op in _COMPARISONS:
            # Lists and maps are equal by content in a template, and by identity in JavaScript.
            if op not in ("eq", "ne") or isinstance(left, nodes.Const) or isinstance(right, nodes.Const):
                return f"({_operand(left, names)} {_COMPARISONS[op]} {_operand(right, names)})"
        case nodes.And(left=left, right=right) | nodes.Or(left=left, right=right) if _is_test(node):
            return f"({_operand(left, names)} {'&&' if isinstance(node, nodes.And) else '||'} {_operand(right, names)})"
        case nodes.Not(node=inner) if _is_test(inner):
            return f"!{_operand(inner, names)}"
        case nodes.Add() | nodes.Sub() | nodes.Mul() | nodes.Div() if _is_arithmetic(node):
            return f"({_operand(node.left, names)} {node.operator} {_operand(node.right, names)})"
        case nodes.Filter(node=nodes.Node() as inner, name=name, args=[], kwargs=[]) if name in _METHODS:
            return _operand(inner, names) + _METHODS[name]
        case nodes.Filter(node=nodes.Node() as inner, name="length" | "count"):
            return f"Object.keys({_operand(inner, names)}).length"
        case nodes.Filter(node=nodes.Node() as inner, name="default" | "d", args=[nodes.Const() as other], kwargs=[]):
            return f"({_operand(inner, names, '?.')} ?? {_script(other, names)})"
    what = f"the filter `{node.name}`" if isinstance(node, nodes.Filter) else "an expression"
    raise Untranslatable(f"{what} in its templates has no counterpart there")


def _operand(node: nodes.Node, names: Mapping[str, str], guard: str = "") -> str:
    if (source := _script(node, names, guard)).startswith("variables["):
        raise Untranslatable("a flow can use a secret only by itself, and not inside an expression")
    return source


def _is_test(node: nodes.Node) -> bool:
    """An empty list is false in a template and true in JavaScript, so only comparisons are combined."""
    if isinstance(node, nodes.And | nodes.Or):
        return _is_test(node.left) and _is_test(node.right)
    return isinstance(node, nodes.Compare | nodes.Not)


def _is_arithmetic(node: nodes.BinExpr) -> bool:
    """In a template, + and * also work on lists."""
    sides = (node.left, node.right)
    return node.operator in "-/" or any(isinstance(side, nodes.Const | nodes.Sub | nodes.Div) for side in sides)


def stamped(name: str, label: str, kind: str, settings: dict[str, Json]) -> FlowStep:
    now = datetime.now(UTC).strftime("%Y-%m-%dT00:00:00.000Z")
    about = {"name": name, "displayName": label, "type": kind, "valid": kind != EMPTY, "lastUpdatedDate": now}
    return {**about, "settings": settings}


def piece_step(
    name: str, label: str, piece: str, action: str, input: Json, version: str | None = None, kind: str = PIECE
) -> FlowStep:
    which = {"pieceName": package_of(piece), "pieceVersion": pinned(version or PIECE_VERSIONS[piece])}
    named = "actionName" if kind == PIECE else "triggerName"
    return stamped(name, label, kind, {**which, named: action, "input": input, "propertySettings": {}})


def trigger_of(definition: PipelineDefinition) -> tuple[FlowStep, dict[str, str]]:
    """With the JavaScript for each name of the input. A pipeline that is only started by hand gets an empty trigger."""
    names = {"input": _INPUT}
    for declared in definition.inputs:
        given = f"{_INPUT}[{json.dumps(declared.key)}]"
        names[declared.key] = (
            given if declared.default is None else f"({given} ?? {json.dumps(declared.default, indent=0)})"
        )
    own = [trigger for trigger in definition.triggers or () if trigger.type != "manual"]
    if not own:
        return stamped("trigger", "Select Trigger", EMPTY, {}), names
    trigger, version = own[0], None
    if len(own) > 1:
        raise Untranslatable("a flow has one trigger")
    if trigger.settings.keys() & {"input", "match", "events", "every"} or not trigger.enabled:
        raise Untranslatable("a flow's trigger has no `input`, `match`, `events`, `every` or `enabled`")
    input: Json
    if isinstance(trigger, ScheduleTrigger):
        piece, name = "schedule", "cron_expression"
        input = {"cronExpression": trigger.cron, "timezone": trigger.timezone or "UTC"}
    elif isinstance(trigger, WebhookTrigger) and trigger.auth == "none":
        piece, name, input = "webhook", "catch_webhook", {"authType": "none"}
        parts = {"payload": "body", "headers": "headers", "query": "queryParams"}
        names = {ours: f"{_INPUT}['{theirs}']" for ours, theirs in parts.items()}
    elif isinstance(trigger, PieceTrigger):
        piece, name, version = str(trigger.piece), str(trigger.trigger), trigger.version
        input = trigger.props | _auth(trigger.connection)
    else:
        raise Untranslatable(f"its {trigger.type} trigger has no counterpart there; a webhook needs `auth: none`")
    return piece_step("trigger", "Trigger", piece, name, input, version, PIECE_TRIGGER), names


def action_of(step: Step, name: str, names: dict[str, str]) -> tuple[FlowStep, str | None]:
    """With the path, under its output, of what the native step gives; None if it gives something else."""
    label, key, settings = step.label or step.id, step.body_key, step.settings
    if key == "activepieces.code":
        package = json.dumps({"dependencies": settings.get("dependencies") or {}})
        return _code(name, label, settings["code"], package, translated(settings.get("inputs") or {}, names)), ""
    if key == "pipeline.set":
        return _code(
            name, label, "export const code = async (inputs) => inputs.value;", "{}", translated(settings, names)
        ), ""
    if key == "pipeline.fail":
        return piece_step(
            name, label, "flow-helper", "failFlow", {"message": "failed"} | translated(settings, names)
        ), None
    if key == "http.request":
        return piece_step(name, label, "http", "send_request", _request(settings, names)), ""
    if key == "flow.sleep" and "until" in settings:
        until = {"delayUntilTimestamp": translated(settings["until"], names)}
        return piece_step(name, label, "delay", "delay_until", until), None
    if key == "flow.sleep" and not is_template(duration := as_text(settings["duration"])):
        return piece_step(
            name, label, "delay", "delayFor", {"unit": "seconds", "delayFor": parse_duration(duration)}
        ), None
    if key == "activepieces.piece" and not any(
        is_template(as_text(settings.get(one))) for one in ("action", "connection")
    ):
        props = translated(settings.get("props") or {}, names)
        if isinstance(props, dict):
            input = props | _auth(settings.get("connection"))
            return piece_step(
                name, label, settings["piece"], settings["action"], input, as_text(settings["version"])
            ), ""
    raise Untranslatable(f"{key} has no counterpart there, as it is set")


def _auth(connection: str | None) -> dict[str, str]:
    return {"auth": f"{{{{connections['{connection}']}}}}"} if connection else {}


def _code(name: str, label: str, code: str, package: str, input: Json) -> FlowStep:
    if not isinstance(input, dict):
        raise Untranslatable("its `inputs` are one template")
    return stamped(name, label, CODE, {"sourceCode": {"code": code, "packageJson": package}, "input": input})


def _request(settings: dict[str, Json], names: dict[str, str]) -> dict[str, Json]:
    if "okStatuses" in settings or isinstance(settings.get("body"), dict | list):
        raise Untranslatable("a flow's request has no `okStatuses`, and its `body` is text or `json`")
    given = translated({key: value for key, value in settings.items() if key != "url"}, names)
    kind = "json" if "json" in given else "raw" if "body" in given else "none"
    method = as_text(given.get("method", "GET"))
    return {
        "method": method if is_template(method) else method.strip().upper(),
        "url": translated(settings["url"].strip(), names, is_url=True),
        "headers": given.get("headers") or {},
        "queryParams": given.get("query") or {},
        "authType": "NONE",
        "body_type": kind,
        "body": {} if kind == "none" else {"data": given.get("json", given.get("body"))},
        "followRedirects": True,
        "failureMode": "continue_none",
    }
