"""Checks the files of an uploaded pipeline's Python scripts, and pins their dependencies in its locked version."""

import asyncio
import re
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import msgspec
from sqlalchemy import Connection

from ...activities.processes.confined_tools import Confined, confined_outside_runs
from ...control.rights import Rights, joined, rights_of, trusting
from ...control.services import Services
from ...control.sources import Attachment, Prepared, with_faults
from ...engine.compiled import LockedVersion, PipelineFile
from ...engine.errors import Fault, StepError
from ...engine.script_files import PYTHON_SCRIPT, script_files
from ...store import blobs, pipelines, versions
from ...store.versions import PipelineVersion
from .checking import Examined, of_step, scripts_of
from .packages import resolve, unfit_python, versions_in

_RESOLVE_SECONDS = 120
"""For all the scripts of one pipeline."""
_MOST_NAMED = 10


@dataclass(frozen=True)
class _Earlier:
    locked: list[tuple[LockedVersion, Rights]]
    """The published version before the draft, so that a draft never makes an unchanged file a new version."""
    latest: PipelineVersion | None


async def pin_upload(services: Services, workspace: str, prepared: Prepared) -> Prepared:
    definition, locked = prepared.read.definition, prepared.locked
    if not (definition and locked and any(step.body_key == PYTHON_SCRIPT for _, step in definition.walk())):
        return prepared
    earlier = await services.database.read(_earlier, services, workspace, prepared.template_id)
    files, authors = prepared.files, prepared.authors
    if not files and earlier.latest and script_files(locked.definition):
        # A draft keeps the files that it had, and so runs what their authors wrote.
        files, authors = earlier.latest.derived.files, joined(authors, earlier.latest.authors)
    read = cache(lambda name: _content(services, workspace, prepared, files, name))
    scripts = await asyncio.to_thread(lambda: list(scripts_of(definition, read)))
    confined = await confined_outside_runs(services, workspace, authors, lambda _: None)
    # An editor must not choose the releases that the owner's script then runs.
    usable = [version for version, rights in earlier.locked if confined or rights.unconfined]
    pinner = _Pinner(services, confined, usable, is_fresh=prepared.upload.fresh_pins)
    traits, faults = dict(locked.traits), list[Fault]()
    for at, step, found in scripts:
        own = list(found.faults)
        if cause := unfit_python(found.requires_python):
            remedy = "It will fail on such a worker. Widen `requires-python`, or run Stepwell on a Python that fits."
            own.append(Fault((), f"{cause}.", remedy, "warning"))
        if found.requirements and not any(fault.severity == "error" for fault in own):
            own += await pinner.pin(step.id, found)
            traits[step.id] = msgspec.structs.replace(traits[step.id], pins=found.key)
        faults += (of_step(fault, at, step) for fault in own)
    pinned = msgspec.structs.replace(locked, traits=traits, pins=dict(sorted(pinner.pins.items())))
    prepared = replace(prepared, locked=pinned)
    return await asyncio.to_thread(with_faults, prepared, faults) if faults else prepared


def _earlier(connection: Connection, services: Services, workspace: str, template_id: str) -> _Earlier:
    pipeline = pipelines.even_deleted(connection, workspace, template_id)
    published = versions.numbered(connection, workspace, template_id, pipeline.version) if pipeline else None
    draft = versions.draft(connection, workspace, template_id, source=False)
    locked = [
        (services.cache.read(connection, workspace, one.digest).version, rights_of(connection, workspace, one.authors))
        for one in (published, draft)
        if one and one.digest
    ]
    return _Earlier(locked, draft or published)


def _content(
    services: Services, workspace: str, prepared: Prepared, files: Mapping[str, PipelineFile], name: str
) -> bytes | None:
    if name not in files:
        return None
    if isinstance(sent := prepared.upload.files.get(name), Attachment):
        return sent.content
    if (key := files[name].key) in prepared.upload.pending:
        return prepared.upload.pending[key]
    return services.database.read_now(blobs.get, workspace, blobs.PIPELINE_FILES, key)[0]


class _Pinner:
    def __init__(
        self, services: Services, confined: Confined | None, earlier: list[LockedVersion], *, is_fresh: bool
    ) -> None:
        self._settings, self._confined, self._earlier, self._is_fresh = services.settings, confined, earlier, is_fresh
        self._deadline = asyncio.get_running_loop().time() + _RESOLVE_SECONDS
        self._failed: dict[str, str] = {}
        self.pins: dict[str, str] = {}

    async def pin(self, step_id: str, asked: Examined) -> list[Fault]:
        """Gives faults under the step's `with`."""
        confined, key = self._confined, asked.key
        if confined and (by_url := next((one for one in asked.requirements if one.has_url), None)):
            message = f"only the owner may take a package from an address, and this is by {confined.rights.whose}."
            allowing = trusting(confined.context.workspace_id, confined.rights)
            return [by_url.fault(message, f"Name a package of the index, or have the owner run {allowing}.")]
        kept = next((one.pins[key] for one in self._earlier if key in one.pins), None)
        before = kept or next(filter(None, (one.pins_of(step_id) for one in self._earlier)), "")
        if kept is not None and not self._is_fresh:
            self.pins[key] = kept
        elif key not in self.pins and key not in self._failed:
            await self._resolve(asked, "" if self._is_fresh else before)
        if cause := self._failed.get(key):
            return [self._unresolved(asked, cause)]
        if self._is_fresh and before and before != self.pins[key]:
            new = sorted({*versions_in(self.pins[key])} - {*versions_in(before)})
            named = ", ".join(new[:_MOST_NAMED]) + (", and more" if len(new) > _MOST_NAMED else "")
            return [Fault((), f"it has new pins{f': {named}' if new else ''}.", severity="warning")]
        return []

    async def _resolve(self, asked: Examined, before: str) -> None:
        try:
            with tempfile.TemporaryDirectory(prefix="stepwell-pins-") as scratch:
                async with asyncio.timeout_at(self._deadline):
                    self.pins[asked.key] = await resolve(self._settings, self._confined, asked, before, Path(scratch))
        except StepError as error:
            self._failed[asked.key] = str(error)
        except TimeoutError:
            self._failed[asked.key] = f"it took longer than {_RESOLVE_SECONDS} s"

    def _unresolved(self, asked: Examined, cause: str) -> Fault:
        """At the requirement that uv names first."""
        words = {word: at for at, word in reversed(list(enumerate(re.findall(r"[a-z0-9][a-z0-9-]*", cause))))}
        culprit = min(asked.requirements, key=lambda one: words.get(one.name, len(cause)))
        remedy = "Check the names and versions, and that the server reaches the package index."
        if self._confined and re.search(r"wheel|build", cause, re.IGNORECASE):
            remedy = "Only the owner's scripts may use a package that has to be built from source."
        return culprit.fault(f"its dependencies cannot be resolved: {cause.rstrip('.')}.", remedy)
