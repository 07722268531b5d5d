"""Gates as lists show them."""

from sqlalchemy import Connection
from typing_extensions import TypedDict

from ...engine.durations import iso
from ...engine.jsondata import Json
from ...formats.registry import Registry
from ...store import runs, waits
from ...store.tables.runs import StoredWait
from ...store.vault import Vault
from ..runs.sent_secrets import masked_view, masker_of_run


class GateView(TypedDict):
    gateId: str
    runId: str
    templateId: str
    stepId: str
    path: str
    prompt: str
    approvers: list[str] | None
    form: list[dict[str, Json]]
    mayReturn: bool
    openedAt: str
    expiresAt: str | None


def waiting_gates(
    connection: Connection,
    vault: Vault,
    registry: Registry,
    workspace: str,
    run_id: str | None,
    after: tuple[float, str],
    limit: int,
) -> list[tuple[tuple[float, str], GateView]]:
    """Oldest first, each with its place in that order. For a run, those of its children too."""
    within = runs.find(connection, workspace, run_id) if run_id else None
    gates = waits.gates_page(connection, workspace, within, after, limit)
    asking = {run.id: run for one in {gate.run_id for gate in gates} if (run := runs.by_id(connection, one))}
    maskers = {run.id: masker_of_run(connection, vault, registry, run) for run in asking.values()}
    return [
        ((gate.opened_at, gate.id), masked_view(maskers[run.id], _gate_view(gate, run.template_id)))
        for gate in gates
        if (run := asking.get(gate.run_id))
    ]


def _gate_view(gate: StoredWait, template_id: str) -> GateView:
    return {
        "gateId": gate.id,
        "runId": gate.run_id,
        "templateId": template_id,
        "stepId": gate.step_id,
        "path": gate.path,
        "prompt": gate.details["prompt"],
        "approvers": gate.details["approvers"],
        "form": gate.details["form"],
        "mayReturn": gate.details["mayReturn"],
        "openedAt": iso(gate.opened_at),
        "expiresAt": iso(gate.expires_at),
    }
