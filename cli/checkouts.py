"""What git says of the folder that is being published."""

import os
import subprocess
from collections.abc import Collection
from pathlib import Path

from ..engine.errors import Refused
from ..formats.file_trees import Disk
from ..formats.remotes import repository_name

# In one of git's own hooks they are set, and would make it answer for another repository.
_CHOOSE_A_REPOSITORY = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR")


def source_of(folder: Path) -> str:
    """The same in every clone. Raises Refused if git will not say, since a guess would be another source."""
    folder = folder.resolve()
    root = Disk().repository_of(folder)
    if root is None or not (remotes := _git(root, "remote").split()):
        return str(folder)
    address = _git(root, "remote", "get-url", "--", "origin" if "origin" in remotes else remotes[0]).strip()
    name = repository_name(address) or str((root / address.removeprefix("file://")).resolve())
    return name if folder == root else f"{name}:{folder.relative_to(root).as_posix()}"


def commit_of(root: Path, files: Collection[str]) -> str | None:
    """It ends in `-dirty` if one of these files, given by their paths from `root`, is not as committed."""
    if Disk().repository_of(root) != root:
        return None
    try:
        commit = _git(root, "rev-parse", "--verify", "HEAD").strip()
        status = _git(root, "status", "--porcelain", "-z", "--no-renames", "--untracked-files=all")
    except Refused:
        return None
    return f"{commit}-dirty" if any(entry[3:] in files for entry in status.split("\0")) else commit


def _git(root: Path, *arguments: str) -> str:
    environment = {name: value for name, value in os.environ.items() if name not in _CHOOSE_A_REPOSITORY}
    command = ["git", "--no-optional-locks", *arguments]
    try:
        done = subprocess.run(command, cwd=root, env=environment, stdin=subprocess.DEVNULL, capture_output=True)
    except OSError as error:
        raise Refused(f"git cannot be run in {root}: {error.strerror}.") from None
    if done.returncode:
        cause = os.fsdecode(done.stderr).strip().partition("\n")[0]
        raise Refused(f"git failed in {root}: {cause.rstrip('.')}.")
    return os.fsdecode(done.stdout)
