"""Opening a folder whose path has been checked."""

import os
from contextlib import suppress
from pathlib import Path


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
