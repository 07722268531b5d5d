"""A run's directory, with the pipeline's `files` in it, and those that came with its delivery."""

import codecs
import os
import shutil
import stat
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path, PurePosixPath

from ..control.services import Services
from ..engine.compiled import CompiledPipeline, PipelineFile
from ..store import blobs, runs, triggers
from ..workflows.messages import RunRef
from .locks import FileLock

_Files = Mapping[str, PipelineFile]


def run_directory(services: Services, run: RunRef, compiled: CompiledPipeline) -> Path:
    """Made on first use. A retry shares it, and may follow a version with other files."""
    directory, database = services.settings.run_directory(run.directory), services.database

    def read(file: PipelineFile) -> bytes:
        return database.read_now(blobs.get, run.workspace, blobs.PIPELINE_FILES, file.key)[0]

    def fill(draft: Path) -> None:
        # A run that is called shares its caller's family, but not its directory.
        if run.directory == run.family:
            _add_uploads(services, run, draft)
        _replace(draft, {}, compiled.version.files, read)

    if run.id == run.directory:
        _make(directory, fill)
        return directory
    # Beside the directory, where no step that is confined can write.
    stamp = services.settings.files_stamp(run.directory)
    stamp.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(stamp) as lock:
        lock.acquire()
        laid = stamp.read_text()
        if not _make(directory, fill) and laid != run.digest:
            first = database.read_now(runs.by_id, run.directory)
            digest = laid or (first.digest if first else run.digest)
            before = database.read_now(services.cache.read, run.workspace, digest).version.files
            _replace(directory, before, compiled.version.files, read)
        if laid != run.digest:
            os.pwrite(lock.descriptor, run.digest.encode(), 0)
    return directory


def _add_uploads(services: Services, run: RunRef, draft: Path) -> None:
    for path in services.database.read_now(triggers.upload_paths, run.workspace, run.family):
        data, is_sealed = services.database.read_now(triggers.upload, run.workspace, run.family, path)
        (draft / path).parent.mkdir(parents=True)
        (draft / path).write_bytes(services.vault.open(data) if is_sealed else data)


def _make(directory: Path, fill: Callable[[Path], None]) -> bool:
    """False if it is there already. It appears whole or not at all, since parallel steps race to make it."""
    if directory.is_dir():
        return False
    directory.parent.mkdir(parents=True, exist_ok=True)
    draft = Path(tempfile.mkdtemp(dir=directory.parent, prefix=".new-"))
    try:
        fill(draft)
        if not directory.is_dir():
            draft.rename(directory)
    except OSError:
        if not directory.is_dir():
            raise
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    return True


def _replace(directory: Path, before: _Files, files: _Files, read: Callable[[PipelineFile], bytes]) -> None:
    """A file that is the same in both stays as the steps have left it."""
    for name in (*(name for name in before if name not in files), *files):
        if before.get(name) == files.get(name):
            continue
        path = PurePosixPath(name)
        with _opened(directory, path.parent.parts) as folder:
            _remove(folder, path.name)
            if file := files.get(name):
                made = os.open(path.name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder)
                with os.fdopen(made, "wb") as written:
                    os.fchmod(made, 0o755 if file.executable else 0o644)
                    written.write(_runnable(name, read(file)))


def _runnable(name: str, content: bytes) -> bytes:
    """Bash and the kernel would take what Windows adds to a script for a part of its commands."""
    text = content.removeprefix(codecs.BOM_UTF8)
    if not (name.lower().endswith((".sh", ".bash")) or text.startswith(b"#!")) or b"\0" in text:
        return content
    return text.replace(b"\r\n", b"\n") if text.partition(b"\n")[0].endswith(b"\r") else text


@contextmanager
def _opened(directory: Path, parts: tuple[str, ...]) -> Iterator[int]:
    """A folder below it, made if need be. A step may have left a link on the way, which is not followed."""
    with ExitStack() as stack:
        stack.callback(os.close, folder := os.open(directory, os.O_RDONLY | os.O_DIRECTORY))
        for part in parts:
            if not _is_folder(folder, part):
                _remove(folder, part)
                os.mkdir(part, dir_fd=folder)
            folder = os.open(part, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=folder)
            stack.callback(os.close, folder)
        yield folder


def _is_folder(parent: int, name: str) -> bool:
    with suppress(FileNotFoundError):
        return stat.S_ISDIR(os.lstat(name, dir_fd=parent).st_mode)
    return False


def _remove(parent: int, name: str) -> None:
    with suppress(FileNotFoundError):
        (shutil.rmtree if _is_folder(parent, name) else os.unlink)(name, dir_fd=parent)
