"""Files that a body reads or writes for a step. Whoever published it, they lie within the run's directory.

A script of the same run may swap a link in at any moment. So a path is resolved first, and then walked without
following any link. Everything here blocks.
"""

import io
import mimetypes
import os
import posixpath
import stat
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path, PurePosixPath

from ..engine.errors import Fault, Location, StepError
from ..engine.jsondata import Json
from ..engine.templates.analysis import is_template

MOST_FILES = 200
_PACKED = {"gzip": "application/gzip", "bzip2": "application/x-bzip2", "xz": "application/x-xz"}


def path_faults(location: Location, paths: Json) -> Iterator[Fault]:
    """What can be told of a path, or of a list of them, before the run."""
    if isinstance(paths, list):
        for index, path in enumerate(paths):
            yield from path_faults((*location, index), path)
    elif isinstance(paths, dict):
        yield from path_faults((*location, "path"), paths.get("path"))
    elif isinstance(paths, str) and not is_template(paths) and _leads_away(paths):
        message = f"{paths[:200]!r} names no file within the run's directory."
        yield Fault(location, message, "Write a relative path, such as out/report.csv.")


def _leads_away(path: str) -> bool:
    return posixpath.normpath(path).split("/")[0] in ("", ".", "..", "~") or "://" in path


def media_type(name: str) -> str:
    kind, packing = mimetypes.guess_type(f"/{name}")
    return (_PACKED.get(packing) if packing else kind) or "application/octet-stream"


class SteadyFile(io.FileIO):
    """Reading fails once the file has changed, so that a mix of two versions is never sent whole."""

    def __init__(self, descriptor: int, path: str) -> None:
        super().__init__(descriptor)
        self.path, self._version = path, self._present_version()
        self.size = self._version[0]

    def _present_version(self) -> tuple[int, int]:
        about = os.fstat(self.fileno())
        return about.st_size, about.st_mtime_ns

    def read(self, size: int | None = -1, /) -> bytes:
        data = super().read(size)
        if self._present_version() != self._version:
            raise StepError(f"{self.path} changed while it was being sent. Put this step after the one that writes it")
        return data


def open_in(run_dir: Path, path: str) -> SteadyFile:
    with _explained("read", path), ExitStack() as folders:
        folder, inside = _folder_of(run_dir, path, folders, making=False)
        # Without O_NONBLOCK, a named pipe would hold the thread for good.
        descriptor = os.open(inside.name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
        if not stat.S_ISREG(os.fstat(descriptor).st_mode):
            os.close(descriptor)
            raise StepError(f"cannot read {path}: it is a folder, or otherwise not a plain file", retry=False)
        return SteadyFile(descriptor, path)


class Draft:
    """A file that gets its name only when it is whole. Until then, an earlier one of that name stays as it is."""

    def __init__(self, run_dir: Path, path: str) -> None:
        with _explained("write", path), ExitStack() as held:
            self._folder, self.path = _folder_of(run_dir, path, held, making=True)
            with suppress(FileNotFoundError):
                if stat.S_ISDIR(os.lstat(self.path.name, dir_fd=self._folder).st_mode):
                    raise StepError(f"cannot write {path}: it is a folder", retry=False)
            self._name = f".{uuid.uuid4().hex}.part"
            descriptor = os.open(self._name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o644, dir_fd=self._folder)
            held.callback(self._remove)
            self.file = held.enter_context(os.fdopen(descriptor, "wb"))
            self._held = held.pop_all()

    def sync(self) -> None:
        self.file.flush()
        os.fsync(self.file.fileno())

    def keep(self) -> None:
        with _explained("write", str(self.path)):
            os.replace(self._name, self.path.name, src_dir_fd=self._folder, dst_dir_fd=self._folder)

    def close(self) -> None:
        self._held.close()

    def _remove(self) -> None:
        with suppress(FileNotFoundError):
            os.unlink(self._name, dir_fd=self._folder)


def _folder_of(run_dir: Path, path: str, held: ExitStack, *, making: bool) -> tuple[int, PurePosixPath]:
    """A descriptor of the file's folder, and its path from the run's directory."""
    if not path.strip() or path.endswith("/") or "\0" in path:
        raise StepError(f"{path[:200]!r} is not the path of a file", retry=False)
    root = os.path.realpath(run_dir)
    real = PurePosixPath(os.path.realpath(run_dir / path))
    if not real.parent.is_relative_to(root):
        raise StepError(f"{path[:200]} leads to no file within the run's directory", retry=False)
    held.callback(os.close, folder := open_folder(Path(real.parent), create=making))
    return folder, real.relative_to(root)


def open_folder(path: Path, *, create: bool = False) -> int:
    """Follows no link, since a script that runs meanwhile may have put one in a folder's place."""
    flags = os.O_DIRECTORY | os.O_NOFOLLOW | getattr(os, "O_PATH", os.O_RDONLY)
    folder = os.open(path.root, flags)
    for part in path.parts[1:]:
        above = folder
        try:
            if create:
                with suppress(FileExistsError):
                    os.mkdir(part, dir_fd=above)
            folder = os.open(part, flags, dir_fd=above)
        finally:
            os.close(above)
    return folder


@contextmanager
def _explained(verb: str, path: str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise StepError(f"cannot {verb} {path[:200]}: the run's directory has no such file", retry=False) from None
    except OSError as error:
        # With its cause, by which a full disk is waited for.
        raise StepError(f"cannot {verb} {path[:200]}: {error.strerror}", retry=False) from error
