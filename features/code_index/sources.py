"""The source files of a commit, and their symbols."""

import json
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from ...activities.excerpts import tail
from ...activities.processes.process import run_process
from ...engine.errors import StepError
from ...engine.limits import MB
from ..spaces.git import Git, git_environment
from .languages import language_of

_LARGEST_FILE = MB
_BATCH_BYTES, _BATCH_FILES = 8 * MB, 2000


class SourceFile(NamedTuple):
    path: str
    blob: str
    size: int

    @property
    def can_be_indexed(self) -> bool:
        """Larger files are generated ones."""
        is_foreign = "/node_modules/" in f"/{self.path}" or self.path.endswith(".min.js")
        return self.size <= _LARGEST_FILE and self.path.isprintable() and len(self.path) < 600 and not is_foreign


async def source_files(git: Git, repository: Path, commit: str) -> list[SourceFile]:
    """The plain files in a known language; links and submodules are none."""
    listing = await git.run(repository, "ls-tree", "-r", "-z", "--long", "--full-tree", commit)
    entries = ((about.split(), path) for about, _, path in (entry.partition("\t") for entry in listing.split("\0")))
    return [
        SourceFile(path, about[2], int(about[3]))
        for about, path in entries
        if language_of(path) and about[0].startswith("100")
    ]


def batches(files: Iterable[SourceFile]) -> Iterator[list[SourceFile]]:
    batch: list[SourceFile] = []
    size = 0
    for file in files:
        batch.append(file)
        if (size := size + file.size) >= _BATCH_BYTES or len(batch) == _BATCH_FILES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


async def parse_files(repository: Path, files: list[SourceFile]) -> list[list[list[Any]]]:
    """For each file its symbols, with the fields of `parsing.Symbol`."""
    output = {"stdout": bytearray(), "stderr": bytearray()}
    # -P: nothing is imported from the repository, which is the working directory.
    code = await run_process(
        [sys.executable, "-P", "-m", f"{__package__}.parsing"],
        env=git_environment(),
        cwd=repository,
        stdin=json.dumps([(file.path, file.blob) for file in files]).encode(),
        on_output=lambda name, data: output[name].extend(data),
    )
    if code:
        raise StepError(f"the parser ended with code {code}: {tail(output['stderr'].decode(errors='replace'), 1000)}")
    symbols: list[list[list[Any]]] = json.loads(output["stdout"])
    return symbols
