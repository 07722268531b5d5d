"""Totals of runs, for charts."""

from datetime import date

from ...control.statistics import RunTotals, run_totals
from ..routing import Page, TheHub, Viewer, workspace_router

router = workspace_router("runs")


@router.get("/statistics")
async def list_run_totals(hub: TheHub, caller: Viewer, since: date) -> Page[RunTotals]:
    """By day in UTC and by template, of the runs that are still kept."""
    return {"items": await hub.database.read(run_totals, caller.workspace, since), "next": None}
