"""Keeping a step's files for download, with no secret in them for those who may only view the run."""

import gzip
import hashlib
import os
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..engine.errors import StepError
from ..engine.masking.masker import Masker
from ..store import runs
from ..store.runs import MASKED, WITH_SECRET
from .context import WorkerContext

_BLOCK_CHARS = 64 * 1024
_NOTES = {
    MASKED: "holds a secret, which is masked in its download",
    WITH_SECRET: "holds a secret that cannot be masked, so only editors and admins may download it",
}


def keep_artifacts(context: WorkerContext) -> None:
    """Copies what the step's globs match, so that later steps cannot change it. Blocks."""
    services, run, masker = context.scope.services, context.scope.run, context.scope.values.masker
    folder = services.settings.artifact_directory(run.family)
    rows: list[dict[str, Any]] = []
    for name, file in dict(_matches(context)).items():
        masker.refuse_in_name("the name of an artifact", name)
        kept = _keep_copy(file, folder, masker)
        if note := _NOTES.get(kept.suffix):
            context.log(f"The artifact {name} {note}.")
        place = {"run_id": run.id, "workspace_id": run.workspace, "step_id": context.step.id, "name": name}
        rows.append(place | {"file": kept.name, "size": kept.stat().st_size})
    if rows:
        services.database.write_now(runs.put_artifacts, rows)


def _matches(context: WorkerContext) -> Iterator[tuple[str, Path]]:
    directory = context.run_dir
    for glob in context.step.artifacts:
        found = (file for match in directory.glob(glob) for file in (match.rglob("*") if match.is_dir() else [match]))
        if not (files := [file for file in found if file.is_file()]):
            context.log(f"No file matches the artifact {glob}")
        for file in files:
            name = os.fsencode(file.relative_to(directory)).decode(errors="replace")
            if not file.resolve().is_relative_to(directory.resolve()):
                raise StepError(f"the artifact {name} is a link to a file outside the run's directory", retry=False)
            yield name, file


def _keep_copy(file: Path, folder: Path, masker: Masker) -> Path:
    """Gives the copy that is offered for download."""
    folder.mkdir(parents=True, exist_ok=True)
    with file.open("rb") as source, tempfile.NamedTemporaryFile(dir=folder, delete=False) as copy:
        shutil.copyfileobj(source, copy)
        copy.seek(0)
        kept = folder / hashlib.file_digest(copy, "sha256").hexdigest()
        os.fsync(copy.fileno())
    draft = Path(copy.name)
    if not (masker.secrets and _holds_secret(draft, masker)):
        return draft.replace(kept)
    whole = draft.replace(kept.with_suffix(WITH_SECRET))
    return _masked_copy(whole, masker) or whole


def _holds_secret(file: Path, masker: Masker) -> bool:
    """As it is, or packed with gzip or zip."""
    with file.open("rb") as plain:
        if masker.found_in_file(plain):
            return True
    with suppress(gzip.BadGzipFile, EOFError, zlib.error), gzip.open(file) as unpacked:
        return masker.found_in_file(unpacked)
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(file) as archive:
        for entry in archive.infolist():
            # RuntimeError: it is encrypted, or packed in a way that Python does not know.
            with suppress(zipfile.BadZipFile, RuntimeError, EOFError, zlib.error), archive.open(entry) as member:
                if masker.found_in_file(member):
                    return True
    return False


def _masked_copy(file: Path, masker: Masker) -> Path | None:
    """None unless it is UTF-8 text, since masking would break anything else."""
    with tempfile.TemporaryDirectory(dir=file.parent) as scratch, suppress(UnicodeDecodeError):
        draft, held = Path(scratch, "draft"), ""
        with file.open(encoding="utf-8", newline="") as source, draft.open("wb") as copy:
            while more := source.read(_BLOCK_CHARS):
                if "\0" in more:
                    return None
                shown, held = masker.stream(held + more)
                copy.write(shown.encode())
            copy.write(masker.text(held).encode())
            copy.flush()
            os.fsync(copy.fileno())
        return draft.replace(file.with_suffix(MASKED))
    return None
