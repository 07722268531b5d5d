"""Whether runs can start, and figures for Prometheus."""

from datetime import timedelta

from fastapi import APIRouter, HTTPException
from fastapi.responses import PlainTextResponse

from ...control.shortages import shortage_with_store
from ...store.access import all_workspaces
from ..routing import BEARER, SignedIn, SignedInRoute, TheServices

router = APIRouter(tags=["health"])


@router.get("/healthz")
async def health(services: TheServices) -> dict[str, str]:
    """200 once the database and Temporal both answer, and while neither the disk nor the descriptors are used up."""
    if short := shortage_with_store(services.settings, services.database):
        raise HTTPException(503, f"Steps wait, since {short}.")
    await services.database.read(all_workspaces)
    try:
        is_up = services.client and await services.client.service_client.check_health(timeout=timedelta(seconds=2))
    except Exception:
        is_up = False
    if not is_up:
        raise HTTPException(503, "Temporal does not answer. Runs that are started now wait until it does.")
    return {"status": "ok"}


async def metrics(services: TheServices, caller: SignedIn) -> PlainTextResponse:
    """Any token gets the figures of its workspace, and the home's own token those of all."""
    from ...control.metrics import exposition

    text = await services.database.read(exposition, None if caller.owns_home else caller.workspace)
    return PlainTextResponse(text, media_type="text/plain; version=0.0.4")


router.add_api_route(
    "/metrics", metrics, response_class=PlainTextResponse, route_class_override=SignedInRoute, dependencies=[BEARER]
)
