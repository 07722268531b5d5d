"""A run's directory, and the artifacts kept from it."""

import hashlib
import os
import shutil
import tempfile
from pathlib import Path
from typing import Any

from ..engine.definition import Step
from ..engine.errors import StepError
from ..engine.plan import Plan
from ..store import artifacts, blobs
from .messages import RunRef
from .resources import Resources


def run_directory(resources: Resources, run: RunRef, plan: Plan) -> Path:
    """Made on first use. It appears whole or not at all, since parallel steps race to make it."""
    directory = resources.settings.run_directory(run.directory)
    if directory.is_dir():
        return directory
    directory.parent.mkdir(parents=True, exist_ok=True)
    draft = Path(tempfile.mkdtemp(dir=directory.parent, prefix=".new-"))
    try:
        for name, file in plan.version.files.items():
            path = draft / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(resources.database.read_now(blobs.get, run.workspace, blobs.PIPELINE_FILES, file.key)[0])
            path.chmod(0o755 if file.executable else 0o644)
        if not directory.is_dir():
            draft.rename(directory)
    except OSError:
        if not directory.is_dir():
            raise
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    return directory


def keep_artifacts(resources: Resources, run: RunRef, step: Step, directory: Path) -> list[str]:
    """Copies what the step's globs match, so that later steps cannot change it. Gives those that match nothing."""
    shelf = resources.settings.artifact_directory(run.family)
    rows: dict[str, dict[str, Any]] = {}
    unmatched = []
    for glob in step.artifacts:
        matches = list(directory.glob(glob))
        files = [
            file for match in matches for file in (match.rglob("*") if match.is_dir() else [match]) if file.is_file()
        ]
        if not files:
            unmatched.append(glob)
        for file in files:
            name = os.fsencode(file.relative_to(directory)).decode(errors="replace")
            if not file.resolve().is_relative_to(directory.resolve()):
                raise StepError(f"the artifact {name} is a link to a file outside the run's directory", retry=False)
            if name not in rows:
                kept = _shelve(file, shelf)
                place = {"run_id": run.id, "workspace_id": run.workspace, "step_id": step.id, "name": name}
                rows[name] = place | {"file": kept.name, "size": kept.stat().st_size}
    if rows:
        resources.database.write_now(artifacts.put, list(rows.values()))
    return unmatched


def _shelve(file: Path, shelf: Path) -> Path:
    shelf.mkdir(parents=True, exist_ok=True)
    with file.open("rb") as source, tempfile.NamedTemporaryFile(dir=shelf, delete=False) as copy:
        shutil.copyfileobj(source, copy)
        copy.seek(0)
        digest = hashlib.file_digest(copy, "sha256").hexdigest()
        os.fsync(copy.fileno())
    return Path(copy.name).replace(shelf / digest)
