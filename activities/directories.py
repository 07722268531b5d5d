"""A run's directory."""

import shutil
import tempfile
from pathlib import Path

from ..control.services import Services
from ..engine.plan import Plan
from ..store import blobs
from ..workflows.messages import RunRef


def run_directory(services: Services, run: RunRef, plan: Plan) -> Path:
    """Made on first use. It appears whole or not at all, since parallel steps race to make it."""
    directory = services.settings.run_directory(run.directory)
    if directory.is_dir():
        return directory
    directory.parent.mkdir(parents=True, exist_ok=True)
    draft = Path(tempfile.mkdtemp(dir=directory.parent, prefix=".new-"))
    try:
        for name, file in plan.version.files.items():
            path = draft / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(services.database.read_now(blobs.get, run.workspace, blobs.PIPELINE_FILES, file.key)[0])
            path.chmod(0o755 if file.executable else 0o644)
        if not directory.is_dir():
            draft.rename(directory)
    except OSError:
        if not directory.is_dir():
            raise
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    return directory
