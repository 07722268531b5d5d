"""`stepwell costs`"""

import math
from typing import Annotated

import typer

from ...engine.errors import Refused
from ..arguments import AsJson
from ..output import Record, note, print_json, print_table, say

_FIELDS = {"day": "day", "template": "templateId", "model": "model", "agent": "agentId"}


def register(app: typer.Typer) -> None:
    group = typer.Typer(help="Show what has been spent, and set the monthly budget.")
    group.callback(invoke_without_command=True)(totals)
    group.command()(budget)
    app.add_typer(group, name="costs")


def totals(
    context: typer.Context,
    by: Annotated[list[str] | None, typer.Option(metavar="WHAT", help="day, template, model or agent.")] = None,
    since: Annotated[str | None, typer.Option(metavar="YYYY-MM-DD", help="By default the first of the month.")] = None,
    until: Annotated[str | None, typer.Option(metavar="YYYY-MM-DD", help="By default today.")] = None,
    as_json: AsJson = False,
) -> None:
    if context.invoked_subcommand:
        return
    from ..connection import connect

    groups = [name.strip().lower() for names in by or ["day"] for name in names.split(",")]
    with connect() as api:
        rows = list(api.items("/costs", by=groups, since=since, until=until))
    if as_json:
        print_json({"items": rows})
    elif not rows:
        note("Nothing was spent in that time.")
    else:
        print_table(
            (*map(str.upper, groups), "CALLS", "TOKENS", "COST"),
            (
                (*(row[_FIELDS[name]] or "-" for name in groups), row["calls"], row["tokens"], _cost(row))
                for row in rows
            ),
        )


def _cost(row: Record) -> str:
    known = f"${row['knownCostUsd']:,.4f}"
    if row["costUsd"] is not None:
        return known
    return "unknown" if row["unpricedCalls"] == row["calls"] else f"{known} + unknown"


def budget(
    usd: Annotated[str | None, typer.Argument(metavar="[USD]", help="Dollars a month, or `none`.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show or set the workspace's monthly budget."""
    from ..connection import connect

    with connect() as api:
        now = api.get("/budget") if usd is None else api.request("PUT", "/budget", json={"monthlyUsd": _amount(usd)})
    if as_json:
        print_json(now)
    else:
        limit = "with no budget" if now["monthlyUsd"] is None else f"of ${now['monthlyUsd']:,.2f}"
        say(f"{now['month']}: ${now['spentUsd']:,.4f} spent {limit}")


def _amount(typed: str) -> float | None:
    if typed.strip().lower() == "none":
        return None
    try:
        if math.isfinite(amount := float(typed)):
            return amount
    except ValueError:
        pass
    raise Refused(f"A budget is a number of dollars, such as 250 or 0.5, or `none`; not {typed!r}.")
