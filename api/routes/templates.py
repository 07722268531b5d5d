"""Saving and publishing pipelines, and the catalogue of them."""

from typing import Annotated

from fastapi import Query, Request, Response
from pydantic import StrictBool
from sqlalchemy import Connection
from starlette.datastructures import UploadFile
from typing_extensions import TypedDict

from ...control.pipelines import publishing
from ...control.pipelines.outdated_steps import OutdatedStep, outdated_steps
from ...control.pipelines.publishing import prepare_upload
from ...control.rights import trusted_tokens
from ...control.sources import Attachment, Upload
from ...engine.definition import Spec
from ...engine.durations import iso
from ...engine.errors import Refused
from ...engine.jsondata import Json
from ...engine.limits import REQUEST_BYTES
from ...engine.secret_names import without_pasted_keys
from ...store import pipelines, versions
from ..routing import Editor, Limit, Page, TheServices, Viewer, page_of, workspace_router
from ..version_views import Revision, SavedView, VersionView, saved_view, set_etag, version_view

router = workspace_router("templates")

_MOST_FILES = 10_000
_FILE = {"type": "string", "format": "binary"}
_PARTS = {"type": "object", "properties": {"pipeline": _FILE, "files": {"type": "array", "items": _FILE}}}
_UPLOAD = {"content": {"text/plain": {"schema": {"type": "string"}}, "multipart/form-data": {"schema": _PARTS}}}


class TemplateView(TypedDict):
    id: str
    name: str
    enabled: bool
    builtIn: bool
    digest: str | None
    version: int | None
    hasDraft: bool
    revision: str
    updatedAt: str


class TemplateDetail(TemplateView):
    passEnv: list[str]
    definition: dict[str, Json] | None
    published: VersionView | None
    draft: VersionView | None


class TemplatePatch(Spec):
    enabled: StrictBool


def template_view(pipeline: pipelines.StoredPipeline) -> TemplateView:
    return {
        "id": pipeline.id,
        "name": pipeline.name,
        "enabled": pipeline.enabled,
        "builtIn": pipeline.built_in,
        "digest": pipeline.digest,
        "version": pipeline.version,
        "hasDraft": pipeline.has_draft,
        "revision": pipeline.revision,
        "updatedAt": iso(pipeline.updated_at),
    }


@router.post("/templates", openapi_extra={"requestBody": _UPLOAD})
async def save_template(
    services: TheServices,
    caller: Editor,
    request: Request,
    response: Response,
    revision: Revision,
    publish: bool = False,
    unlisted: Annotated[bool, Query(description="Store it only so that it can be run by its digest.")] = False,
    force: Annotated[bool, Query(description="Publish a draft that is older than the published version.")] = False,
    id: Annotated[str | None, Query(description="Whose draft it is, even if the file cannot be read.")] = None,
    file: Annotated[str | None, Query(max_length=4096, description="The file's name, for faults.")] = None,
) -> SavedView:
    """Saves the draft, which may be invalid; or with `publish`, publishes the file.

    The body is a pipeline file; or multipart, with the part `pipeline` and a part `files` for each of its files.
    """
    if publish and unlisted:
        raise Refused("Say publish=true or unlisted=true, not both.")
    prepared = await prepare_upload(services, caller, await _upload(request, file), id, is_edit=revision is not None)
    if unlisted:
        saved = await services.transact(publishing.save_unlisted, services, caller, prepared)
    elif publish:
        saved = await services.transact(publishing.publish_source, services, caller, prepared, revision, force=force)
    else:
        saved = await services.transact(publishing.save_draft, services, caller, prepared, revision)
    return await saved_view(services, caller, saved, response)


async def _upload(request: Request, name: str | None) -> Upload:
    if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        return Upload(await request.body(), name)
    async with request.form(max_files=_MOST_FILES, max_part_size=REQUEST_BYTES) as form:
        name_of_part = "pipeline" if "pipeline" in form else "file"
        pipeline = form.get(name_of_part)
        if pipeline is None:
            raise Refused("A multipart body needs the pipeline file in the part `pipeline`.")
        files = {}
        for key, part in form.multi_items():
            if part is pipeline or (key != "files" and not isinstance(part, UploadFile)):
                continue
            if not isinstance(part, UploadFile) or not part.filename:
                raise Refused("Each part `files` needs its path as its filename.")
            files[part.filename] = Attachment(await part.read(), part.content_type == "application/x-executable")
        return Upload(pipeline.encode() if isinstance(pipeline, str) else await pipeline.read(), name, files)


@router.get("/templates")
async def list_templates(
    services: TheServices, caller: Viewer, limit: Limit = 1000, cursor: str = ""
) -> Page[TemplateView]:
    rows = await services.database.read(pipelines.page, caller.workspace, cursor, limit + 1)
    return page_of(rows, limit, template_view, lambda row: row.id)


@router.get("/templates/{id}")
async def get_template(services: TheServices, caller: Viewer, id: str, response: Response) -> TemplateDetail:
    """`definition` and `passEnv` are the published version's."""

    def detail(connection: Connection) -> TemplateDetail:
        pipeline = pipelines.find(connection, caller.workspace, id)
        compiled = services.cache.read(connection, caller.workspace, pipeline.digest) if pipeline.digest else None
        published = versions.numbered(connection, caller.workspace, id, pipeline.version)
        draft = versions.draft(connection, caller.workspace, id, source=False)
        trusted = trusted_tokens(connection, caller.workspace)
        set_etag(response, pipeline)
        return {
            **template_view(pipeline),
            "passEnv": compiled.definition.pass_env if compiled else [],
            "definition": without_pasted_keys(compiled.version.definition) if compiled else None,
            "published": version_view(published, trusted) if published else None,
            "draft": version_view(draft, trusted) if draft else None,
        }

    return await services.database.read(detail)


@router.patch("/templates/{id}")
async def switch_template(services: TheServices, caller: Editor, id: str, patch: TemplatePatch) -> TemplateView:
    return template_view(await services.transact(pipelines.set_enabled, caller.workspace, id, patch.enabled))


@router.get("/outdated-steps")
async def list_outdated_steps(services: TheServices, caller: Viewer) -> Page[OutdatedStep]:
    """Steps of enabled pipelines whose body, as this server has it, has changed or gone since they were published."""
    return {"items": await services.database.read(outdated_steps, services.registry, caller.workspace), "next": None}
