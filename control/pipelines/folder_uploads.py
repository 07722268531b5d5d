"""From the files of a request to what is to be published. It is slow, so it is done before the transaction."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, Field, StrictBool

from ...engine.compiled import PipelineFile
from ...engine.definition import Spec
from ...engine.errors import Fault, InvalidPipeline, Refused, TooLarge
from ...formats.file_trees import SentFiles
from ...formats.folders import PIPELINE, Found, SourceFile, find_files
from ...formats.records import Entry, read_entries
from ...formats.remotes import source_name
from ...store import blobs, versions
from ..callers import Caller
from ..services import Services
from ..sources import Attachment, Prepared, Upload, check_file_names
from .publishing import prepare_upload
from .uses import Key

MOST_PUBLISHED = 2_000
"""Files that are published at once, besides pipelines' `files`. Postgres holds a lock for each."""
_MOST_ENTRIES = 10_000
_MOST_ATTACHMENTS = 200_000


def _source(given: str) -> str:
    if not (name := source_name(given)) or not name.isprintable():
        raise ValueError("it must be some plain text")
    return name


Line = Annotated[str, Field(max_length=4096)]


class StoredFile(Spec):
    sha256: Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
    executable: StrictBool = False


class PublishOptions(Spec):
    paths: list[Line] = Field(default=["."], description="The folders and files to publish, of those that are sent.")
    source: Annotated[Line, AfterValidator(_source)] | None = None
    commit: Annotated[str, Field(pattern=r"^[0-9A-Za-z._-]{1,100}$")] | None = None
    prune: StrictBool = False
    vars: Annotated[Line, Field(min_length=1)] | None = Field(default=None, description="By default, the workspace.")
    plan: Line | None = Field(default=None, description="Of a plan that was shown. If it no longer holds: 409.")
    keep_modes: StrictBool = Field(default=False, description="Files that are published stay executable, or not.")
    fresh_pins: StrictBool = Field(default=False, description="Resolve Python scripts' dependencies anew.")
    passed_over: list[Line] = Field(default=[], description="Files of the folder that were found to be no pipelines.")
    stored: Annotated[dict[Line, StoredFile], Field(max_length=_MOST_ATTACHMENTS)] = Field(
        default={}, description="Further files, which came with a version that is stored already."
    )


@dataclass
class Batch:
    options: PublishOptions
    pipelines: dict[str, Prepared] = field(default_factory=dict)
    entries: dict[Key, Entry] = field(default_factory=dict)
    contents: dict[str, bytes] = field(default_factory=dict)
    """Of the pipelines' `files` that came in the request, by their keys."""
    passed_over: list[str] = field(default_factory=list)
    others: set[str] = field(default_factory=set)
    """Every file that is known to be there, and was not taken for something to publish."""


async def prepare_batch(
    services: Services, caller: Caller, sent: Mapping[str, Attachment], options: PublishOptions
) -> Batch:
    """Raises InvalidPipeline with the faults of every file."""
    if options.prune and not options.source:
        raise Refused("Pruning needs a `source`.")
    keys = {file.sha256 for file in options.stored.values()}
    sizes = await services.database.read(versions.sizes_of_files, caller.workspace, keys)
    found = await asyncio.to_thread(_find, services, sent, sizes, options)
    batch = Batch(options, passed_over=[*options.passed_over, *map(str, found.passed_over)])
    batch.others = {*options.passed_over, *sent, *options.stored} - {str(file.path) for file in found.files}
    found.choose_variables(caller.workspace, options.vars)
    known = {Path(name): PipelineFile(file.sha256, file.executable) for name, file in options.stored.items()}

    def upload_of(file: SourceFile) -> Upload:
        for path in {*file.attachments.values()} - known.keys():
            one = sent[path.as_posix()]
            known[path] = PipelineFile(blobs.digest_of(one.content), one.executable)
            batch.contents[known[path].key] = one.content
        files = {name: known[path] for name, path in file.attachments.items()}
        return Upload(file.source, str(file.path), files, batch.contents, options.fresh_pins)

    faults: list[Fault] = []
    attachments = 0
    # A workspace's own variables come last, and take the place of the shared ones.
    first_with: dict[tuple[Key, str | None], SourceFile] = {}
    for file in sorted(found.files, key=lambda file: file.variant or ""):
        try:
            if file.kind == PIPELINE:
                prepared = await prepare_upload(services, caller, await asyncio.to_thread(upload_of, file))
                if prepared.locked is None:
                    raise InvalidPipeline(prepared.read.faults)
                batch.pipelines[prepared.template_id] = replace(prepared, commit=options.commit)
                attachments += len(prepared.files)
                named = [(PIPELINE, prepared.template_id)]
            else:
                entries = await asyncio.to_thread(read_entries, file, services.registry)
                named = [(entry.kind, entry.name) for entry in entries]
                batch.entries |= zip(named, entries, strict=True)
            for kind, name in named:
                if (first := first_with.setdefault(((kind, name), file.variant), file)) is not file:
                    raise Refused(f"{first.path} and {file.path} both have the {kind} '{name}'.")
        except Refused as error:
            faults += file.faults_in(error)
        _within(attachments, _MOST_ATTACHMENTS, "`files` of all pipelines together")
        _within(len(batch.entries), _MOST_ENTRIES, "variables, agents and teams")
    if faults:
        raise InvalidPipeline(faults)
    if not (batch.pipelines or batch.entries):
        raise Refused("There is no pipeline, agent or variable to publish, so nothing was changed.")
    return batch


def _find(services: Services, sent: Mapping[str, Attachment], sizes: dict[str, int], options: PublishOptions) -> Found:
    check_file_names({*sent, *options.stored})
    if lacking := next((name for name, file in options.stored.items() if file.sha256 not in sizes), None):
        raise Refused(f"The file {lacking} is not stored in this workspace. Send it again.")
    contents = {name: file.content for name, file in sent.items()}
    tree = SentFiles(contents, {name: sizes[file.sha256] for name, file in options.stored.items()})
    _within(len(paths := list(dict.fromkeys(map(Path, options.paths)))), MOST_PUBLISHED, "paths")
    if missing := next((path for path in paths if not (tree.is_folder(path) or tree.is_file(path))), None):
        raise Refused(f"{missing} is not among the files that were sent.")
    found = find_files(tree, paths, lambda: services.registry)
    _within(len(found.files), MOST_PUBLISHED, "files of pipelines, agents and variables")
    return found


def _within(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise TooLarge(f"One publish takes at most {limit:,} {what}. Publish the subfolders apart.")
