"""`stepwell plans`"""

import json
from itertools import islice
from pathlib import Path
from textwrap import indent
from typing import Annotated

import typer

from ...engine.errors import InvalidPipeline, Refused
from ..arguments import AsJson, DedupeKey
from ..output import Record, harmless, note, one_line, print_json, print_table, say

PlanId = Annotated[str, typer.Argument(metavar="PLAN", help="A plan's id.")]
Reason = Annotated[str | None, typer.Option(metavar="TEXT", help="Why.")]
_PAGE = 200


def register(app: typer.Typer) -> None:
    group = typer.Typer(help="Review the plans that agents propose, and approve them whole or in part.")
    group.callback(invoke_without_command=True)(_list_by_default)
    group.command("list")(list_plans)
    for command in (show, propose, approve, reject, cancel):
        group.command()(command)
    app.add_typer(group, name="plans")


def _list_by_default(context: typer.Context, as_json: AsJson = False) -> None:
    if context.invoked_subcommand is None:
        list_plans(as_json=as_json)


def list_plans(
    status: Annotated[str | None, typer.Option(metavar="S", help="Only plans with this status.")] = None,
    waiting: Annotated[bool, typer.Option("--waiting", help="Only plans with a part that awaits approval.")] = False,
    limit: Annotated[int, typer.Option(min=1, metavar="N", help="At most this many.")] = 50,
    as_json: AsJson = False,
) -> None:
    """List plans, newest first."""
    from ..connection import connect

    with connect() as api:
        filters = {"status": status and status.lower(), "awaitsApproval": waiting or None}
        plans = list(islice(api.items("/plans", **filters, limit=min(limit, _PAGE)), limit))
    if as_json:
        print_json({"items": plans})
    elif plans:
        rows = ((p["id"], p["status"], "yes" if p["awaitsApproval"] else "", one_line(p["goal"], 70)) for p in plans)
        print_table(("PLAN", "STATUS", "WAITING", "GOAL"), rows)
    else:
        note("No plans.")


def show(plan_id: PlanId, as_json: AsJson = False) -> None:
    """Show all that a plan would do, who would do it, and how far it has come."""
    from ..client import route
    from ..connection import connect

    with connect() as api:
        plan = api.get(route("plans", plan_id))
    (print_json if as_json else _describe)(plan)


def propose(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The plan, in YAML or JSON.")],
    ticket: Annotated[str | None, typer.Option(metavar="ID", help="The ticket that the plan completes.")] = None,
    hire_like: Annotated[str | None, typer.Option(metavar="AGENT", help="Hired agents use this one's model.")] = None,
    space: Annotated[str | None, typer.Option(metavar="ID", help="The space that its agents work in.")] = None,
    hire_tools: Annotated[
        list[str] | None, typer.Option("--hire-tool", metavar="TOOL", help="A tool for hired agents; may be repeated.")
    ] = None,
    dedupe_key: DedupeKey = None,
    as_json: AsJson = False,
) -> None:
    """Propose a plan from a file, and print its id. Nothing runs until it is approved."""
    from ...engine.limits import PIPELINE_BYTES
    from ...formats.documents import load_document
    from ..connection import connect
    from ..pipeline_files import read_file

    try:
        written = load_document(read_file(file, PIPELINE_BYTES)).data
    except InvalidPipeline as error:
        raise Refused(f"{file}:{error}") from None
    terms = {"ticketId": ticket, "hireLike": hire_like, "hireTools": hire_tools or None, "spaceId": space}
    with connect() as api:
        plan = api.post("/plans", {"plan": written, **terms, "dedupeKey": dedupe_key})
    if as_json:
        print_json(plan)
    else:
        say(plan["id"])


def approve(
    plan_id: PlanId,
    parts: Annotated[
        list[str] | None, typer.Option("--part", metavar="KEY", help="Only this part; may be repeated.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Approve a plan, or some of its parts. The first approval starts it."""
    _decide(plan_id, "approve", {"parts": parts or None}, as_json)


def reject(plan_id: PlanId, reason: Reason = None, as_json: AsJson = False) -> None:
    """Turn down a plan that awaits approval. Parts that are running stop."""
    _decide(plan_id, "reject", {"reason": reason}, as_json)


def cancel(plan_id: PlanId, reason: Reason = None, as_json: AsJson = False) -> None:
    """End a plan, and cancel its run."""
    _decide(plan_id, "cancel", {"reason": reason}, as_json)


def _decide(plan_id: str, action: str, request: Record, as_json: bool) -> None:
    from ..client import route
    from ..connection import connect, note_if_idle

    with connect() as api:
        plan = api.post(route("plans", plan_id, action), request)
        note_if_idle(api, "the decision")
    if as_json:
        print_json(plan)
        return
    say(f"{plan['id']}: {plan['status']}" + (f", run {plan['runId']}" if plan["runId"] else ""))
    if plan["awaitsApproval"]:
        note(f"Not approved yet: {', '.join(part['key'] for part in plan['parts'] if not part['approved'])}.")


def _describe(view: Record) -> None:
    from ..results import print_values

    def section(heading: str, text: str = "", schema: Record | None = None) -> None:
        text += f"\nIts answer must fit: {json.dumps(schema, ensure_ascii=False)}" if schema else ""
        # Prose is set off by a margin, so that it cannot pass for a heading, and it is never cut short.
        say(f"\n{heading}\n{indent(harmless(text), '  │ ', lambda _: True)}".rstrip())

    plan = view["plan"]
    say(f"{view['id']}: {view['status']}")
    facts = {name: view[name] for name in ("proposedBy", "ticketId", "space", "runId", "reason")}
    print_values({name: fact for name, fact in (facts | {"budget": plan.get("budget")}).items() if fact})
    section("Goal", plan["goal"])
    for role, asked in zip(view["roles"], plan["roles"], strict=True):
        who = "a hired agent" if role["hired"] else f"the agent {role['agentId']}"
        tools = [*role["tools"], *(f"MCP server {name}" for name in role["mcpServers"])]
        runs = f"command {' '.join(role['command'])}" if role["command"] else role["model"] or "the default model"
        rights = f"{runs}; tools: {', '.join(tools) or 'none'}"
        section(f"Role {role['roleKey']}: {who} ({rights})", "\n".join(asked.get("hireSpec", {}).values()))
    if research := plan.get("research"):
        section(f"Research, by {research['roleKey']}", research["prompt"])
    if discussion := plan.get("discussion"):
        section("Discussion, by every role", discussion["prompt"])
    for part, now in zip(plan["subTickets"], view["parts"], strict=True):
        needs = f", after {', '.join(part['dependsOn'])}" if part["dependsOn"] else ""
        status = (now["status"] or "approved") if now["approved"] else "not approved"
        heading = f"Part {part['key']}, by {part['roleKey']}{needs}: {status}"
        section(heading, f"{part['title']}\n{part['description']}", part.get("expectedOutputSchema"))
        print_values({"error": now["error"]} if now["error"] else {}, "  ")
    last = plan["synthesis"]
    section(f"Synthesis, by {last['roleKey']}", last["prompt"], last.get("outputSchema"))
    if view["status"] == "completed":
        say()
        print_values({"deliverable": view["deliverable"]})
