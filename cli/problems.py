"""Errors to and from problem details, the form that they have on the wire and under `--json`."""

from http import HTTPStatus
from typing import Any

from ..engine.errors import Conflict, Fault, Forbidden, InvalidPipeline, NotFound, Refused, StepwellError, TooLarge

_FAULT_FIELDS = ("file", "line", "severity", "message", "remedy")


def fault_as_json(fault: Fault) -> dict[str, Any]:
    return {name: getattr(fault, name) for name in _FAULT_FIELDS}


def fault_from_json(fault: dict[str, Any]) -> Fault:
    return Fault((), **{name: fault[name] for name in _FAULT_FIELDS if name in fault})


def as_problem(error: Exception) -> dict[str, Any]:
    status = HTTPStatus(error.http_status if isinstance(error, StepwellError) else StepwellError.http_status)
    problem: dict[str, Any] = {"title": status.phrase, "status": status.value, "detail": str(error)}
    if isinstance(error, InvalidPipeline):
        problem["faults"] = [fault_as_json(fault) for fault in error.faults]
    return problem


def from_problem(status: int, problem: dict[str, Any]) -> StepwellError:
    if problem.get("faults"):
        return InvalidPipeline([fault_from_json(fault) for fault in problem["faults"]])
    kinds = {kind.http_status: kind for kind in (Forbidden, NotFound, Conflict, TooLarge)}
    kind: type[StepwellError] = kinds.get(status, Refused if 400 <= status < 500 else StepwellError)
    return kind(problem.get("detail") or problem.get("title"))
