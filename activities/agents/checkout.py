"""The files of a space, and the one place that decides which of them an agent may touch."""

import os
from dataclasses import dataclass
from pathlib import Path

from ...engine.limits import MB
from .tools import ToolError

_LARGEST_FILE = 10 * MB


@dataclass(frozen=True)
class Checkout:
    root: Path
    """With its links resolved."""
    writable: bool

    def locate(self, path: str) -> Path:
        """Where the path really leads. Raises ToolError if that is outside the checkout, or inside git's own files."""
        try:
            real = Path(os.path.realpath(self.root / path))
        except ValueError:
            raise ToolError("that is not a path") from None
        if not real.is_relative_to(self.root):
            raise ToolError(f"{path} is outside the checkout")
        # Folded, since on some file systems .GIT is the same folder.
        if any(part.casefold() == ".git" for part in real.relative_to(self.root).parts):
            raise ToolError(f"{path} is among git's own files")
        return real

    def read(self, path: str) -> str:
        file = self.locate(path)
        try:
            if not file.is_file():
                raise ToolError(f"there is no file {path}")
            if file.stat().st_size > _LARGEST_FILE:
                raise ToolError(f"{path} is larger than the limit of {_LARGEST_FILE // MB} MB")
            return file.read_bytes().decode()
        except UnicodeDecodeError:
            raise ToolError(f"{path} is not UTF-8 text") from None
        except OSError as error:
            raise ToolError(f"{path} cannot be read: {error.strerror}") from None

    def write(self, path: str, content: str) -> None:
        if not self.writable:
            raise ToolError("this space is read-only")
        file = self.locate(path)
        try:
            data = content.encode()
            if file.exists() and not file.is_file():
                raise ToolError(f"{path} is not a file")
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(data)
        except (OSError, UnicodeEncodeError) as error:
            raise ToolError(f"{path} cannot be written: {getattr(error, 'strerror', error)}") from None
