"""From a pipeline file to a locked version."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from sqlalchemy import Connection

from ..engine.definition import PipelineDefinition
from ..engine.errors import Fault, Refused
from ..engine.plan import LockedVersion, PipelineFile, lock
from ..formats.reading import read_pipeline
from ..store import blobs, plans, templates
from .access import Caller
from .hub import Hub


@dataclass(frozen=True)
class Attachment:
    content: bytes
    executable: bool = False


@dataclass(frozen=True)
class Upload:
    source: bytes
    name: str | None = None
    files: Mapping[str, Attachment] = field(default_factory=dict)


@dataclass(frozen=True)
class Published:
    definition: PipelineDefinition
    digest: str
    version: int | None
    created: bool
    warnings: list[Fault]


async def publish(hub: Hub, caller: Caller, upload: Upload, *, unlisted: bool = False) -> Published:
    """An unlisted version can be run by its digest, and changes nothing that is published."""

    def prepare() -> tuple[PipelineDefinition, LockedVersion, str, list[Fault]]:
        read = read_pipeline(upload.source, hub.registry, file=upload.name)
        definition = read.require()
        return definition, lock(definition, hub.registry, _checked_files(definition, upload)), read.format, read.faults

    definition, locked, format, warnings = await asyncio.to_thread(prepare)

    def store(connection: Connection, hub: Hub) -> Published:
        for name, file in locked.files.items():
            blobs.put(connection, caller.workspace, blobs.PIPELINE_FILES, file.key, upload.files[name].content)
        digest = plans.put(connection, caller.workspace, locked)
        if unlisted:
            return Published(definition, digest, None, False, warnings)
        version = {"source": upload.source, "format": format, "created_by": caller.name}
        template, created = templates.publish(connection, caller.workspace, definition, digest, **version)
        return Published(definition, digest, template.version, created, warnings)

    return await hub.transact(store)


def _checked_files(definition: PipelineDefinition, upload: Upload) -> dict[str, PipelineFile]:
    if definition.files and not upload.files:
        raise Refused("The pipeline has `files`, and none came with it. Use `stepwell publish`, or send multipart.")
    folders = {str(folder) for name in upload.files for folder in PurePosixPath(name).parents}
    for name in upload.files:
        path = PurePosixPath(name)
        too_long = any(len(part.encode()) > 255 for part in path.parts) or len(name) > 1000
        if path.is_absolute() or ".." in path.parts or str(path) != name or name in folders or "\0" in name or too_long:
            raise Refused(
                f"{name[:200]!r} cannot be a file's name: it must be a plain path inside the run's directory."
            )
    return {name: PipelineFile(blobs.digest_of(file.content), file.executable) for name, file in upload.files.items()}
