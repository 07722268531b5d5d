"""What an editor asks while a file is being changed. Nothing here saves anything."""

import asyncio
import time
from typing import Annotated

from fastapi import Query, Response
from typing_extensions import TypedDict

from ...control.sources import Upload, prepare
from ...control.times import iso
from ...engine.bodies import Body, Settings, for_settings
from ...engine.definition import Identifier, Key, PipelineDefinition, Spec
from ...engine.errors import NotFound, Refused, suggestion
from ...engine.jsondata import Json
from ...features.activepieces.format import deep_json
from ...features.activepieces.format.catalogue import CORE_ACTIONS, OPERATORS
from ...features.activepieces.format.derived import derive
from ...features.activepieces.format.migrations import migrate
from ...features.activepieces.format.native_steps import PIECE_VERSIONS
from ...features.activepieces.format.operations import OPERATIONS, Editor
from ...features.activepieces.format.reading import load
from ...features.activepieces.format.tree import map_at
from ...features.activepieces.format.wrappers import pieces_of, version_in, wrapped
from ...formats.documents import text_of
from ...formats.format import NATIVE
from ..problems import FaultView, fault_views
from ..routing import TheServices, Viewer, workspace_router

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


class FlowEdit(Source):
    type: Key | None = None
    request: dict[str, Json] = {}


@router.get("/editor/catalogue")
def get_catalogue(services: TheServices, caller: Viewer) -> Catalogue:
    """What a pipeline can be made of. `pipeline`, and each body's `settings`, are JSON Schemas."""
    return {
        "bodies": [_body_view(body) for _, body in sorted(services.registry.items())],
        "pipeline": PipelineDefinition.model_json_schema(),
        "formats": [format.name for format in services.registry.formats],
        "flowActions": [
            {"piece": piece, "action": action, "version": PIECE_VERSIONS.get(piece)} for piece, action in CORE_ACTIONS
        ],
        "flowOperators": list(OPERATORS),
    }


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


@router.post("/editor/flow")
async def edit_flow_source(caller: Viewer, given: FlowEdit, id: Annotated[Identifier, Query()]) -> Response:
    """An Activepieces file, migrated and after the operation if there is one. Its tree is in `flows` or `template`."""

    def edited() -> bytes:
        data = load(text_of(given.source.encode()))
        if not map_at(version_in(data), "trigger"):
            raise Refused("The file holds no flow with a `trigger`.")
        file = wrapped(data)
        migrate(version := version_in(file))
        if given.type:
            if given.type not in OPERATIONS:
                raise Refused(f"There is no operation {given.type!r}. {suggestion(given.type, OPERATIONS)}".rstrip())
            OPERATIONS[given.type](Editor(version, caller.name, iso(time.time())), given.request)
        derive(version)
        about = {"name": version["displayName"]} if given.type in ("CHANGE_NAME", "IMPORT_FLOW") else {}
        metadata = {**map_at(file, "metadata"), "externalId": id}
        return deep_json.dumps(file | about | {"metadata": metadata, "pieces": pieces_of(version)})

    return Response(await asyncio.to_thread(edited), media_type="application/json")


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
