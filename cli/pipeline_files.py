"""A pipeline file on disk, with the files beside it that its `files` globs name."""

import glob
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

from ..engine.errors import Fault, InvalidPipeline, Refused, TooLarge
from ..engine.limits import MB, PIPELINE_BYTES, REQUEST_BYTES
from ..formats import SUFFIXES
from ..testing.files import names_cases
from .client import Api
from .output import Record

if TYPE_CHECKING:
    from ..formats.registry import Registry


def read_file(path: Path, limit: int) -> bytes:
    try:
        with path.open("rb") as file:
            return read_up_to(file, limit, str(path))
    except OSError as error:
        raise Refused(f"Cannot read {path}: {error.strerror}.") from None


def read_up_to(file: BinaryIO, limit: int, name: str) -> bytes:
    content = file.read(limit + 1)
    if len(content) > limit:
        raise TooLarge(f"{name} is larger than the limit of {limit // MB} MB.")
    return content


@dataclass
class PipelineFile:
    path: Path

    @cached_property
    def source(self) -> bytes:
        return read_file(self.path, PIPELINE_BYTES)

    def field(self, name: str) -> Any:
        """A top-level field, read without checking the rest. What is wrong with the file is for validation to say."""
        return self._fields.get(name)

    @property
    def holds_cases(self) -> bool:
        return names_cases(self.path) and not self.field("steps") and bool(self.field("cases"))

    def refuse_cases(self) -> None:
        if self.holds_cases:
            raise Refused(f"{self.path} holds test cases, not a pipeline. Run them with `stepwell test {self.path}`.")

    @cached_property
    def _fields(self) -> dict[str, Any]:
        from ..formats.documents import load_document

        try:
            data = load_document(self.source).data
        except Refused:
            return {}
        return data if isinstance(data, dict) else {}

    @cached_property
    def attachments(self) -> dict[str, Path]:
        """The files that `files` names, by their path from the pipeline's folder."""
        patterns = self.field("files")
        found: dict[str, Path] = {}
        faults = []
        for pattern in patterns if isinstance(patterns, list) else ():
            try:
                if isinstance(pattern, str):
                    found |= _matches(self.path.parent, pattern)
            except Refused as error:
                faults.append(Fault(("files",), f"`files`: '{pattern}' {error}", file=str(self.path)))
        if sum(path.stat().st_size for path in found.values()) > REQUEST_BYTES:
            message = f"`files` come to more than the limit of {REQUEST_BYTES // MB} MB."
            faults.append(Fault(("files",), message, "Let a step fetch the large ones.", file=str(self.path)))
        if faults:
            raise InvalidPipeline(faults)
        return found

    def faults(self, registry: "Registry") -> list[Fault]:
        from ..formats.registry import read_pipeline

        faults: list[Fault] = []
        try:
            read = read_pipeline(self.source, registry, file=str(self.path))
            faults += read.faults
            if read.definition is None or read.definition.files:
                _ = self.attachments
        except Refused as error:
            faults += self.faults_in(error)
        return faults

    def faults_in(self, error: Refused) -> list[Fault]:
        return error.faults if isinstance(error, InvalidPipeline) else [Fault((), str(error), file=str(self.path))]

    def upload(self, api: Api, **options: bool) -> Record:
        query = {"file": str(self.path), **options}
        if not self.attachments:
            return api.request("POST", "/templates", params=query, content=self.source)
        boundary = os.urandom(16).hex()
        parts = [_part(boundary, "pipeline", "pipeline", "application/octet-stream", self.source)]
        for name, path in self.attachments.items():
            kind = "application/x-executable" if path.stat().st_mode & 0o100 else "application/octet-stream"
            parts.append(_part(boundary, "files", name, kind, read_file(path, REQUEST_BYTES)))
        body = b"".join([*parts, f"--{boundary}--\r\n".encode()])
        headers = {"Content-Type": f"multipart/form-data; boundary={boundary}"}
        return api.request("POST", "/templates", params=query, content=body, headers=headers)


def _part(boundary: str, field: str, filename: str, kind: str, content: bytes) -> bytes:
    """httpx writes a quote in a filename as %22, as browsers do, and the file would arrive under that name."""
    quoted = filename.replace("\\", "\\\\").replace('"', '\\"')
    disposition = f'form-data; name="{field}"; filename="{quoted}"'
    head = f"--{boundary}\r\nContent-Disposition: {disposition}\r\nContent-Type: {kind}\r\n\r\n"
    return head.encode() + content + b"\r\n"


def _matches(folder: Path, pattern: str) -> dict[str, Path]:
    if Path(pattern).is_absolute() or ".." in Path(pattern).parts:
        raise Refused("leads outside the pipeline's folder. Move the file beside the pipeline.")
    root = folder.resolve()
    found = {}
    for name in _expand(root, pattern):
        path = Path(os.path.realpath(root / name))
        if not path.is_relative_to(root):
            raise Refused(f"matches {name}, a link that leads outside the pipeline's folder. Copy the file instead.")
        if path.is_file():
            if re.search(r"[\x00-\x1f\ud800-\udfff]", name):
                raise Refused(f"matches {name!r}, whose name is not plain text. Rename the file.")
            found[Path(name).as_posix()] = path
    if not found:
        raise Refused(f"matches no file in {root}.")
    return dict(sorted(found.items()))


def _expand(root: Path, pattern: str) -> Iterator[str]:
    """As in a shell, and unlike `Path.glob`, a wildcard passes over hidden files such as `.env`."""
    for name in glob.iglob(pattern, root_dir=root, recursive=True):  # noqa: PTH207
        yield name
        if not pattern.endswith("**") and (root / name).is_dir():
            yield from glob.iglob(f"{glob.escape(name)}/**", root_dir=root, recursive=True)  # noqa: PTH207


def find_pipelines(paths: Iterable[Path]) -> list[PipelineFile]:
    """A folder stands for the YAML and JSON files directly in it, less those that one of them lists in `files`."""
    found: dict[Path, PipelineFile] = {}
    for path in paths:
        for file in _in_folder(path) if path.is_dir() else [PipelineFile(path)]:
            found.setdefault(file.path.absolute(), file)
    # A shell's `*.yaml` takes in the pipelines' cases too.
    pipelines = [file for file in found.values() if not file.holds_cases]
    if found and not pipelines:
        next(iter(found.values())).refuse_cases()
    return pipelines


def _in_folder(folder: Path) -> list[PipelineFile]:
    files = [
        PipelineFile(path)
        for path in sorted(folder.iterdir())
        if path.suffix.lower() in SUFFIXES
        and not path.name.startswith(".")
        and not path.is_dir()
        and not names_cases(path)
    ]
    attached: set[Path] = set()
    for file in files:
        try:
            attached.update(file.attachments.values())
        except Refused:
            continue  # Reported when that file is checked.
    # A wide glob such as `*.yaml` takes in other pipelines, which stay pipelines.
    pipelines = [file for file in files if file.path.resolve() not in attached or file.field("steps")]
    if not pipelines:
        raise Refused(f"{folder} holds no .yaml, .yml or .json file.")
    return pipelines
