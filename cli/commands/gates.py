"""`stepwell gates`, `approve`, `reject` and `send-back`"""

from collections.abc import Callable
from typing import Annotated

import typer

from ...engine.errors import Conflict
from ..calls import AsJson, connect, listed, pairs
from ..client import Api, route
from ..gates import decide, describe_gate
from ..output import Record, note, print_json, report, say

AnyRun = Annotated[str | None, typer.Argument(metavar="[RUN]", help="A run's id, or enough of its beginning.")]

_MOST_SHOWN = 10


def register(app: typer.Typer) -> None:
    app.command()(gates)
    app.command("approve", help="Approve a gate that is waiting.")(_deciding("approved"))
    app.command("reject", help="Reject a gate that is waiting.")(_deciding("rejected"))
    app.command("send-back", help="Send the work at a gate back for another round.")(_deciding("returned"))


def gates(run: AnyRun = None, as_json: AsJson = False) -> None:
    """List the gates that wait for a decision."""
    waiting = listed("/gates", runId=run)
    if as_json:
        print_json({"items": waiting})
    elif waiting:
        say("\n\n".join(map(describe_gate, waiting)))
    else:
        note("No gate is waiting.")


def _deciding(decision: str) -> Callable[..., None]:
    def command(
        run: AnyRun = None,
        step: Annotated[str | None, typer.Argument(metavar="[STEP]", help="The gate's step id or path.")] = None,
        reason: Annotated[str | None, typer.Option(metavar="TEXT", help="Why; later steps can read it.")] = None,
        value: Annotated[
            list[str] | None, typer.Option(metavar="KEY=VALUE", help="One field of the gate's form.")
        ] = None,
        gate_id: Annotated[str | None, typer.Option(metavar="ID", help="Decide this opening and no other.")] = None,
        as_json: AsJson = False,
    ) -> None:

        typed = pairs("--value", value)
        with connect() as api:
            gate = _the_gate(api, run, step, gate_id)
            answer = decide(api, gate, decision, reason, typed)
            said = f"{decision.capitalize()} {gate['path']} of {gate['templateId']}, run {gate['runId']}."
            report(as_json, answer, said)
            api.note_if_idle("the decision")

    return command


def _the_gate(api: Api, run: str | None, step: str | None, gate_id: str | None) -> Record:

    run_id = None if run is None else api.get(route("runs", run))["id"]
    waiting = [
        gate
        for gate in api.items("/gates", runId=run_id)
        if step in (None, gate["stepId"], gate["path"]) and gate_id in (None, gate["gateId"])
    ]
    if len(waiting) > 1:
        shown = "\n\n".join(map(describe_gate, waiting[:_MOST_SHOWN]))
        cut = f" These are the first {_MOST_SHOWN}; `stepwell gates` lists all." if waiting[_MOST_SHOWN:] else ""
        raise Conflict(f"{len(waiting)} gates are waiting, so say which.{cut}\n\n{shown}")
    if not waiting:
        named = {"in run": run_id, "at step": step, "with the id": gate_id}
        where = "".join(f" {words} '{name}'" for words, name in named.items() if name is not None)
        raise Conflict(f"No gate is waiting{where}. It may have been decided already: `stepwell gates` lists the rest.")
    return waiting[0]
