"""A gate's decisions, and the output that one gives."""

from .definition import PipelineInput
from .inputs import check_values
from .jsondata import Json
from .results import Result, shorten
from .values import Value

APPROVED, REJECTED, RETURNED = "approved", "rejected", "returned"


def gate_output(form: list[Json], decision: str, reason: str | None, by: str, at: str, values: dict[str, Json]) -> Json:
    """Raises Refused if the values do not fit the form. Only an approval needs its required fields."""
    relaxed = {} if decision == APPROVED else {"required": False}
    fields = [PipelineInput.model_validate(field | relaxed) for field in form]
    return {"decision": decision, "reason": reason, "by": by, "at": at, "values": check_values(fields, values)}


def gate_answer(output: Json, packed: Value) -> Result:
    decision, reason = output["decision"], output["reason"]
    said = shorten(f"{decision} by {output['by']}" + (f": {reason}" if reason else ""))
    return Result(packed, routes=[decision], reason=said, again=decision == RETURNED)
