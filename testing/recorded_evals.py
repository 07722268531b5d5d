"""Turning the case of a real run into one for an eval."""

from ..engine.definition import PipelineDefinition, Step
from ..engine.errors import Refused
from ..engine.jsondata import Json
from ..engine.templates.analysis import templates_in
from .cases import AGENT_BODIES, step_of_path


def for_eval(case: dict[str, Json], definition: PipelineDefinition) -> dict[str, Json]:
    """`case` is from `case_from_run`. The state is not expected, since it holds the agents' own words."""
    agents = {step.id: step for _, step in definition.walk() if step.body_key in AGENT_BODIES}
    last = {path: mocks[-1] if isinstance(mocks, list) else mocks for path, mocks in case["steps"].items()}
    answers = {path: mock for path, mock in last.items() if step_of_path(path) in agents and "output" in mock}
    if not answers:
        raise Refused("No agent step of that run gave an answer, so there is nothing to evaluate.")
    outputs = {path: _expectation(agents[step_of_path(path)], mock["output"]) for path, mock in answers.items()}
    expect = {"status": case["expect"]["status"], "steps": case["expect"]["steps"], "outputs": outputs}
    start = {key: value for key, value in case.items() if key != "expect"}
    live = list(dict.fromkeys(map(step_of_path, answers)))
    return start | {"steps": case["steps"] | answers, "live": live, "expect": expect}


def _expectation(step: Step, output: Json) -> Json:
    """What another good answer would share with this one: its choices, but not its words."""
    schema = step.output_schema or {}
    if _is_choice(schema) and not any(templates_in(output)):
        return output
    parts = schema.get("properties", {}) if isinstance(output, dict) else {}
    chosen = [name for name, part in parts.items() if name in output and _is_choice(part) and _is_plain(output[name])]
    if tests := [f"output[{_literal(name)}] == {_literal(output[name])}" for name in chosen if _is_plain(name)]:
        return f"{{{{ {' and '.join(tests)} }}}}"
    return "{{ output is not none }}"


def _is_choice(schema: Json) -> bool:
    if not isinstance(schema, dict):
        return False
    if schema.get("type") == "array":
        return _is_choice(schema.get("items"))
    return "enum" in schema or "const" in schema or schema.get("type") in ("boolean", "integer")


def _is_plain(value: Json) -> bool:
    """Whether a template can spell it with no escapes."""
    return isinstance(value, int) or (isinstance(value, str) and value.isprintable() and not {*"{}'\\"} & {*value})


def _literal(value: Json) -> str:
    return f"'{value}'" if isinstance(value, str) else str(value).lower()
