"""Totals of runs, for charts."""

from datetime import date

from ...control.runs.views import RunTotals, run_totals
from ..routing import Page, TheServices, Viewer, workspace_router

router = workspace_router("runs")


@router.get("/statistics")
async def list_run_totals(services: TheServices, caller: Viewer, since: date) -> Page[RunTotals]:
    """By day in UTC and by template, of the runs that are still kept."""
    return {"items": await services.database.read(run_totals, caller.workspace, since), "next": None}
