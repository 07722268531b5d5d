"""A gate's decisions, its form's values, and the output that a decision gives."""

from .definition import PipelineInput
from .errors import Refused, suggestion
from .inputs import converted
from .jsondata import Json
from .results import Result, shorten
from .values import Value

APPROVED, REJECTED, RETURNED = "approved", "rejected", "returned"


def form_values(form: list[Json], decision: str, given: dict[str, Json]) -> dict[str, Json]:
    """A field that is absent takes its default, and one that is given empty stays empty.

    Raises Refused if an approval does not fit the form. Any other decision goes without the fields that do not fit.
    """
    fields = {field.key: field for field in map(PipelineInput.model_validate, form)}
    values, problems = {key: value for key, value in given.items() if key not in fields}, []
    for key, field in fields.items():
        try:
            if (value := _value_of(field, given.get(key, field.default), decision)) is not None:
                values[key] = value
        except ValueError as error:
            near = key not in given and next((name for name in list(given)[:100] if _is_near(name, key, fields)), "")
            hint = f" Is '{near}' a misspelling of '{key}'?" if near else ""
            problems.append(f"The field '{field.label or key}' {error}.{hint}")
    if problems and decision == APPROVED:
        raise Refused("\n".join(problems))
    return values


def _value_of(field: PipelineInput, given: Json, decision: str) -> Json:
    """None if it is empty. Raises ValueError with the end of a sentence that begins with its name."""
    is_blank = isinstance(given, str) and not given.strip() and given not in (field.options or ())
    is_required = field.required and decision == APPROVED
    if is_blank and field.type in ("text", "multiline") and not is_required:
        return given
    value = None if given is None or (is_blank and field.type != "json") else converted(field, given)
    if is_required and field.type == "boolean" and not value:
        raise ValueError("must be switched on")
    if is_required and value is None:
        raise ValueError("is required")
    return value


def _is_near(name: str, key: str, fields: dict[str, PipelineInput]) -> bool:
    return name not in fields and bool(suggestion(name[:128], [key]))


def gate_output(votes: list[Json], *, has_quorum: bool) -> Json:
    """The last vote is the one that decided."""
    output = {name: votes[-1][name] for name in ("decision", "reason", "by", "at", "values")}
    listed = [{name: vote[name] for name in ("by", "name", "decision", "reason", "at", "via")} for vote in votes]
    return output | {"votes": listed} if has_quorum else output


def gate_answer(output: Json, packed: Value) -> Result:
    decision, reason = output["decision"], output["reason"]
    said = shorten(f"{decision} by {output['by']}" + (f": {reason}" if reason else ""))
    return Result(packed, routes=[decision], reason=said, again=decision == RETURNED)
