"""Figures for Prometheus."""

from fastapi import APIRouter
from fastapi.responses import PlainTextResponse

from ..routing import SignedIn, SignedInRoute, TheServices, home_router

router = APIRouter(route_class=SignedInRoute, tags=["health"], dependencies=home_router("health").dependencies)


@router.get("/metrics", response_class=PlainTextResponse)
async def metrics(services: TheServices, caller: SignedIn) -> PlainTextResponse:
    """Any token gets the figures of its workspace, and the home's own token those of all."""
    from ...control.metrics import exposition

    text = await services.database.read(exposition, None if caller.owns_home else caller.workspace)
    return PlainTextResponse(text, media_type="text/plain; version=0.0.4")
