"""Deletes a folder that a step's programs wrote."""

import os
import shutil
import stat
from contextlib import suppress
from pathlib import Path


def remove_tree(folder: Path) -> None:
    """Also where a program has made its folders read-only, as Go does with its modules. It follows no link."""
    with suppress(RecursionError):
        shutil.rmtree(folder, ignore_errors=True)
    if folder.is_symlink() or not folder.exists():
        return
    with suppress(OSError, RecursionError):
        folder.chmod(stat.S_IRWXU)
        for _, names, _, parent in os.fwalk(folder):
            for name in names:
                # Some systems refuse the flag, and Linux refuses it for a link.
                with suppress(OSError, NotImplementedError, ValueError):
                    os.chmod(name, stat.S_IRWXU, dir_fd=parent, follow_symlinks=False)
        shutil.rmtree(folder, ignore_errors=True)
