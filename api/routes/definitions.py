"""The pipeline that a run follows."""

from ...engine.jsondata import Json
from ...engine.secret_names import without_pasted_keys
from ...store import runs
from ..routing import TheServices, Viewer, workspace_router

router = workspace_router("runs")


@router.get("/runs/{id}/definition")
async def get_run_definition(services: TheServices, caller: Viewer, id: str) -> dict[str, Json]:
    """As it was when the run started, in Stepwell's own format."""
    run = await services.database.read(runs.find, caller.workspace, id)
    plan = await services.plans.get(caller.workspace, run.digest)
    shown: dict[str, Json] = without_pasted_keys(plan.version.definition)
    return shown
