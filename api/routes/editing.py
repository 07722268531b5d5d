"""What an editor asks while a file is being changed. Nothing here saves anything."""

from typing import Annotated, cast

from fastapi import Query
from typing_extensions import TypedDict

from ...control.sources import Upload, prepare
from ...engine.bodies import Body, Settings, for_settings
from ...engine.definition import Identifier, Key, PipelineDefinition, Spec
from ...engine.errors import NotFound
from ...engine.jsondata import Json
from ...formats.format import NATIVE
from ..routing import TheServices, Viewer, workspace_router
from ..server import FaultView, fault_views

router = workspace_router("editor")


class BodyView(TypedDict):
    key: str
    summary: str
    builtIn: bool
    settings: dict[str, Json]
    routes: list[str]
    defaultRoute: str | None
    picksRoutes: bool


class CoreActionView(TypedDict):
    piece: str
    action: str
    version: str | None


class Catalogue(TypedDict):
    bodies: list[BodyView]
    pipeline: dict[str, Json]
    formats: list[str]
    flowActions: list[CoreActionView]
    flowOperators: list[str]


class RoutesRequest(Spec):
    body_key: Key
    settings: dict[str, Json] = {}


class RoutesView(TypedDict):
    routes: list[str]


class Source(Spec):
    source: str


class CheckView(TypedDict):
    format: str
    faults: list[FaultView]
    definition: dict[str, Json] | None


@router.get("/editor/catalogue")
def get_catalogue(services: TheServices, caller: Viewer) -> Catalogue:
    """What a pipeline can be made of. `pipeline`, and each body's `settings`, are JSON Schemas."""
    catalogue: dict[str, Json] = {
        "bodies": [_body_view(body) for _, body in sorted(services.registry.items())],
        "pipeline": PipelineDefinition.model_json_schema(),
        "formats": [format.name for format in services.registry.formats],
        "flowActions": [],
        "flowOperators": [],
    }
    for choices in services.registry.choices:
        catalogue |= choices()
    return cast(Catalogue, catalogue)


@router.post("/editor/routes")
def list_routes(services: TheServices, caller: Viewer, given: RoutesRequest) -> RoutesView:
    """Those that a body can pick with these settings; none if it does not say."""
    if given.body_key not in services.registry:
        raise NotFound(f"There is no body {given.body_key!r}.")
    return {"routes": _routes(services.registry[given.body_key], given.settings)}


@router.post("/editor/check")
def check_source(services: TheServices, caller: Viewer, given: Source, id: Annotated[Identifier, Query()]) -> CheckView:
    """The faults that it would have as the draft of `id`. A valid file of another format gives its `definition`."""
    prepared = prepare(services.registry, Upload(given.source.encode()), id)
    read, locked = prepared.read, prepared.locked
    definition = locked.definition if locked and read.format != NATIVE else None
    return {"format": read.format, "faults": fault_views(read.faults), "definition": definition}


def _body_view(body: Body) -> BodyView:
    return {
        "key": body.key,
        "summary": body.summary,
        "builtIn": body.built_in,
        "settings": body.settings_model.model_json_schema(),
        "routes": _routes(body, {}),
        "defaultRoute": body.default_route,
        "picksRoutes": body.routes is not None,
    }


def _routes(body: Body, settings: Settings) -> list[str]:
    try:
        routes = for_settings(body.routes, settings)
        return [] if routes is None else list(routes)
    except Exception:
        # A body's own function may trip over settings that are half written, which the check reports.
        return []
