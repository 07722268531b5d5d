"""Shows a gate, and decides it."""

import shlex
from textwrap import indent

from ..engine.errors import Refused, suggestion
from .client import Api, route
from .output import Record, local_time


def describe_gate(gate: Record) -> str:
    """What is asked, and the commands that answer."""
    target = shlex.join([gate["runId"], gate["stepId"], "--gate-id", gate["gateId"]])
    required = [field for field in gate.get("form") or () if field.get("required") and field.get("default") is None]
    values = "".join(f" --value {shlex.quote(field['key'] + '=...')}" for field in required)
    lines = [describe_question(gate), f"  stepwell approve {target}{values}", f"  stepwell reject {target}"]
    if gate.get("mayReturn"):
        lines.append(f"  stepwell send-back {target} --reason ...")
    return "\n".join(lines)


def describe_question(gate: Record) -> str:
    until = f" until {local_time(gate['expiresAt'])}" if gate.get("expiresAt") else ""
    who = ", ".join(gate.get("approvers") or ()) or "a decision"
    lines = [f"{gate['templateId']}: {gate['path']} waits for {who}{until}"]
    # The bar keeps a prompt's text from passing for one of the commands below it.
    lines.append(indent((gate.get("prompt") or "").replace("\r", "\n").rstrip(), "  │ ", lambda line: True))
    lines += [f"  form: {describe_field(field)}" for field in gate.get("form") or ()]
    return "\n".join(filter(None, lines))


def describe_field(field: Record) -> str:
    facts = [" / ".join(map(str, field.get("options") or ())) or field.get("type", "text")]
    if field.get("default") is not None:
        facts.append(f"default {field['default']}")
    elif field.get("required"):
        facts.append("required")
    label = f", {field['label']}" if field.get("label") else ""
    return f"{field['key']}{label} ({'; '.join(facts)})"


def decide(api: Api, gate: Record, decision: str, reason: str | None, typed: dict[str, str]) -> Record:
    request = {"decision": decision, "reason": reason, "values": form_values(gate, typed), "gateId": gate["gateId"]}
    return api.post(route("runs", gate["runId"], "gates", gate["stepId"]), request)


def form_values(gate: Record, typed: dict[str, str]) -> Record:
    """Read as `-i` is read: JSON here, and the other types by the server."""
    fields = {field["key"]: field for field in gate.get("form") or ()}
    values: Record = {}
    for key, text in typed.items():
        if key not in fields:
            raise Refused(f"The form of {gate['path']} has no field '{key}'. {suggestion(key, fields)}".strip())
        from ..engine.definition import PipelineInput
        from ..engine.inputs import from_typed_text

        values[key] = from_typed_text(PipelineInput.model_validate(fields[key]), text)
    return values
