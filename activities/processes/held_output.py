"""A program's output that is wanted whole. Most of a long one waits on disk, since it may yet prove too long."""

import tempfile
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import IO

from ...engine.limits import MB

_BLOCK = 4 * MB
# One thread, so that a file is closed only after it has been written.
_DISK = ThreadPoolExecutor(1, "held-output")


class HeldOutput:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.size = 0
        self._file: IO[bytes] | None = None
        self._saved = 0
        self._unsaved = bytearray()
        """What the disk had no room for, which is no reason to fail the step."""
        self._newest = bytearray()
        self._saving: Future[None] | None = None

    @property
    def is_behind(self) -> bool:
        return len(self._newest) >= _BLOCK and self._saving is not None and not self._saving.done()

    def add(self, data: bytes) -> None:
        self.size += len(data)
        self._newest += data
        if len(self._newest) >= _BLOCK and not self.is_behind:
            self._saving, self._newest = _DISK.submit(self._save, self._newest), bytearray()

    def whole(self) -> bytes | bytearray:
        """May block if it is long."""
        if not self._saving:
            return self._newest
        self._saving.result()
        saved = b""
        if self._file:
            with open(self._file.fileno(), "rb", closefd=False) as reader:
                reader.seek(0)
                saved = reader.read(self._saved)
        return b"".join((saved, self._unsaved, self._newest))

    def close(self) -> None:
        self._newest = bytearray()
        if self._saving:
            _DISK.submit(lambda: self._file and self._file.close())

    def _save(self, block: bytearray) -> None:
        written = 0
        if not self._unsaved:
            with suppress(OSError):
                self._file = self._file or tempfile.TemporaryFile(dir=self._folder, buffering=0)  # noqa: SIM115
                written = self._file.write(block)
        self._saved += written
        self._unsaved += memoryview(block)[written:]
