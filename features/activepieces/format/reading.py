"""From the text of an Activepieces file to a definition, and back."""

import json
import re
from dataclasses import replace

from ....engine.definition import PipelineDefinition
from ....engine.errors import Fault, InvalidPipeline, Location
from ....engine.jsondata import Json, normalise
from ....engine.validation.registry import DefinitionRegistry
from ....formats.documents import Document, text_of
from ....formats.format import ReadPipeline
from ....formats.json_text import json_outline, syntax_fault
from ....formats.native import read_native
from . import deep_json
from .checks import check_flow, fault_of
from .compiler import compile_steps
from .migrations import migrate
from .starts import compile_starts
from .tokens import secrets_in
from .tree import FlowVersion, Slot, map_at, walk
from .wrappers import id_of, is_flow, name_of, place_of_version, version_in, wrapped

ACTIVEPIECES = "activepieces"

_HAS_A_FLOW = re.compile(r'"(?:trigger"\s*+:\s*+\{|flows"\s*+:\s*+\[)')
_HAS_STEPS = re.compile(r'"steps"\s*+:')
_KEPT_REFERENCES = (
    "The flow says that it is older than schema 22, but all its references have `output` or `error`, so they are kept.",
    'Set "schemaVersion": "22" to say so; or, if those are fields of the steps\' own, "migrateReferences": true.',
)


def recognises(text: str) -> bool:
    if not (text.lstrip().startswith("{") and _HAS_A_FLOW.search(text)):
        return False
    try:
        return not _HAS_STEPS.search(text) or is_flow(deep_json.loads(text))
    except json.JSONDecodeError:
        return '"nextAction"' in text


def load(text: str) -> Json:
    """Raises InvalidPipeline."""
    try:
        return deep_json.loads(text)
    except json.JSONDecodeError as error:
        raise InvalidPipeline([syntax_fault(error)]) from None


def read_text(text: str, registry: DefinitionRegistry) -> ReadPipeline:
    data = load(text)
    read = _read(data, registry)
    document = Document(data, json_outline(text))
    return replace(read, faults=[replace(fault, line=document.line_of(fault.location)) for fault in read.faults])


def _read(data: Json, registry: DefinitionRegistry) -> ReadPipeline:
    version, at, flow_id = version_in(data), place_of_version(data) or (), id_of(data)
    faults = [Fault((*at, "schemaVersion"), *_KEPT_REFERENCES, "warning")] if migrate(version) else []
    if at == ("flows", 0) and len(data["flows"]) > 1:
        message = f"The file holds {len(data['flows'])} flows, and a pipeline is one."
        faults.append(Fault(("flows", 1), message, "Save each in a file of its own."))
    faults += check_flow(version, at)
    if any(fault.severity == "error" for fault in faults):
        return ReadPipeline(None, faults, flow_id)
    visits = list(walk(Slot(version, "trigger"), (*at, "trigger")))
    try:
        starts = compile_starts(version["trigger"])
    except ValueError as error:
        return ReadPipeline(None, [*faults, fault_of(visits[0], f"{error}.", "Change the trigger.")], flow_id)
    try:
        about = normalise({"name": name_of(data), **_optional(data, version)})[0]
    except ValueError as error:
        return ReadPipeline(None, [Fault(at, f"The flow's name or notes cannot be kept: {error}.")], flow_id)
    steps = compile_steps(version)
    pipeline = {"id": flow_id, **about, **starts, "suspendedStepTimeout": "30d", "steps": steps}
    definition, found = read_native(pipeline, registry)
    places = {visit.step["name"]: visit.location for visit in visits}
    faults += (
        replace(fault, location=places.get(_step_at(pipeline, fault.location), visits[0].location)) for fault in found
    )
    # These are masked in every step, and a webhook's key reaches none.
    is_webhook = any(trigger["type"] == "webhook" for trigger in starts["triggers"])
    settings = [map_at(visit.step, "settings") for visit in visits[is_webhook:] if not visit.skipped]
    secrets = {one.name for one in secrets_in([{**each, "sourceCode": None} for each in settings])}
    return ReadPipeline(definition, faults, flow_id, secrets=secrets)


def _optional(data: Json, version: FlowVersion) -> dict[str, Json]:
    description = data.get("description") if isinstance(data.get("description"), str) else None
    return {key: value for key, value in (("description", description), ("notes", version.get("notes"))) if value}


def _step_at(pipeline: Json, location: Location) -> str:
    """The step of the flow that a place in the compiled pipeline comes from."""
    while location[:1] == ("steps",) and len(location) > 1:
        pipeline, location = pipeline["steps"][location[1]], location[2:]
    return str(pipeline["id"]).partition(".")[0] if "after" in pipeline else ""


def export(definition: PipelineDefinition, source: bytes | None) -> bytes:
    """A flow that was imported goes back as it came, not migrated: Activepieces does that itself."""
    if source is not None:
        return deep_json.dumps(wrapped(load(text_of(source))))
    from .from_native import flow_of

    return deep_json.dumps(wrapped(flow_of(definition)))
