"""Whether runs can start."""

from datetime import timedelta

from fastapi import APIRouter, HTTPException

from ...store.access import all_workspaces
from ..routing import TheServices

router = APIRouter(tags=["health"])


@router.get("/healthz")
async def health(services: TheServices) -> dict[str, str]:
    """200 once the database and Temporal both answer."""
    await services.database.read(all_workspaces)
    try:
        is_up = services.client and await services.client.service_client.check_health(timeout=timedelta(seconds=2))
    except Exception:
        is_up = False
    if not is_up:
        raise HTTPException(503, "Temporal does not answer. Runs that are started now wait until it does.")
    return {"status": "ok"}
