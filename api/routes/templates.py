"""Publishing pipelines, and the catalogue of them."""

from fastapi import Request
from pydantic import StrictBool
from sqlalchemy import Connection
from starlette.datastructures import UploadFile
from typing_extensions import TypedDict

from ...control.hub import Hub
from ...control.publishing import Attachment, Upload
from ...control.publishing import publish as publish_upload
from ...control.times import iso
from ...engine.definition import Spec
from ...engine.errors import Refused
from ...engine.jsondata import Json
from ...engine.limits import REQUEST_BYTES
from ...store import templates
from ..problems import FaultView, fault_views
from ..routing import Editor, Limit, Page, TheHub, Viewer, page_of, workspace_router

router = workspace_router("templates")

_MOST_FILES = 10_000


class TemplateView(TypedDict):
    id: str
    name: str
    enabled: bool
    builtIn: bool
    digest: str | None
    version: int | None
    updatedAt: str


class TemplateDetail(TemplateView):
    passEnv: list[str]
    definition: dict[str, Json]


class SavedView(TypedDict):
    id: str
    digest: str
    version: int | None
    created: bool
    passEnv: list[str]
    faults: list[FaultView]


class TemplatePatch(Spec):
    enabled: StrictBool


def template_view(template: templates.Template) -> TemplateView:
    return {
        "id": template.id,
        "name": template.name,
        "enabled": template.enabled,
        "builtIn": template.built_in,
        "digest": template.digest,
        "version": template.version,
        "updatedAt": iso(template.updated_at),
    }


@router.post("/templates")
async def save_template(
    hub: TheHub,
    caller: Editor,
    request: Request,
    publish: bool = False,
    unlisted: bool = False,
    file: str | None = None,
) -> SavedView:
    """The body is a pipeline file; or multipart, with the part `pipeline` and a part `files` for each of its files."""
    if publish == unlisted:
        raise Refused("Say either publish=true or unlisted=true.")
    saved = await publish_upload(hub, caller, await _upload(request, file), unlisted=unlisted)
    return {
        "id": saved.definition.id,
        "digest": saved.digest,
        "version": saved.version,
        "created": saved.created,
        "passEnv": saved.definition.pass_env,
        "faults": fault_views(saved.warnings),
    }


async def _upload(request: Request, name: str | None) -> Upload:
    if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        return Upload(await request.body(), name)
    async with request.form(max_files=_MOST_FILES, max_part_size=REQUEST_BYTES) as form:
        pipeline = form.get("pipeline")
        if pipeline is None:
            raise Refused("A multipart body needs the pipeline file in the part `pipeline`.")
        files = {}
        for part in form.getlist("files"):
            if not isinstance(part, UploadFile) or not part.filename:
                raise Refused("Each part `files` needs its path as its filename.")
            files[part.filename] = Attachment(await part.read(), part.content_type == "application/x-executable")
        return Upload(pipeline.encode() if isinstance(pipeline, str) else await pipeline.read(), name, files)


@router.get("/templates")
async def list_templates(hub: TheHub, caller: Viewer, limit: Limit = 1000, cursor: str = "") -> Page[TemplateView]:
    rows = await hub.database.read(templates.page, caller.workspace, cursor, limit + 1)
    return page_of(rows, limit, template_view, lambda row: row.id)


@router.get("/templates/{id}")
async def get_template(hub: TheHub, caller: Viewer, id: str) -> TemplateDetail:
    def look(connection: Connection, hub: Hub) -> TemplateDetail:
        template = templates.find(connection, caller.workspace, id)
        plan = hub.plans.read(connection, caller.workspace, template.digest)
        return {**template_view(template), "passEnv": plan.definition.pass_env, "definition": plan.version.definition}

    return await hub.look(look)


@router.patch("/templates/{id}")
async def switch_template(hub: TheHub, caller: Editor, id: str, patch: TemplatePatch) -> TemplateView:
    return template_view(await hub.database.write(templates.set_enabled, caller.workspace, id, patch.enabled))
