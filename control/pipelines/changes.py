"""What publishing a folder does to each thing, and how that reads as a diff."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Literal

from sqlalchemy import Connection

from ...engine.jsondata import Json, encode
from ...engine.limits import MB
from ...engine.secret_names import without_pasted_keys
from ...formats.folders import PIPELINE, VARIABLE
from ...formats.yaml_text import write_yaml
from ...store import blobs
from ...store.versions import PipelineVersion
from ..hooks import StoredRecord
from ..services import Services
from ..sources import plain_lines
from ..variables import shown_variables
from .history import changes_between, unified_diff
from .publishing import Saved

Action = Literal["added", "changed", "restored", "unchanged", "deleted", "kept"]
"""`kept` is for what pruning leaves alone, although the source no longer has it."""

_DIFF_CHARS = 10 * MB


@dataclass(frozen=True)
class Change:
    kind: str
    name: str
    action: Action
    file: str | None = None
    """None for what the source no longer has."""
    old: PipelineVersion | StoredRecord | None = None
    new: Saved | StoredRecord | None = None


def stamp_of(thing: PipelineVersion | StoredRecord | Saved | None) -> float | None:
    version = thing.version if isinstance(thing, Saved) else thing
    return version.stamp if isinstance(version, StoredRecord) else version.number if version else None


def digest_of_plan(changes: Sequence[Change]) -> str:
    """The same files give the same one, until something that they would change is changed by another."""
    return blobs.digest_of(encode([(one.kind, one.name, one.action, stamp_of(one.old)) for one in changes]))[:32]


def diffs_of(
    connection: Connection, services: Services, workspace: str, changes: Sequence[Change], sent: dict[str, bytes]
) -> list[str]:
    """`sent` has the content of files that are not stored, by their keys."""

    @cache
    def content(key: str) -> bytes:
        return sent[key] if key in sent else blobs.get(connection, workspace, blobs.PIPELINE_FILES, key)[0]

    diffs, left, shown = [], _DIFF_CHARS, dict[tuple[str, ...], str]()
    # One may hold what has since become a secret.
    masked = {one.name: one.value for one in shown_variables(connection, services, workspace)}
    for change in changes:
        if change.kind == VARIABLE and isinstance(change.old, StoredRecord):
            change = replace(change, old=replace(change.old, content=masked.get(change.name)))
        if change.action in ("unchanged", "kept"):
            diffs.append("")
        elif left < 0:
            diffs.append(f"The diff of {change.name} is left out: those before it come to {_DIFF_CHARS // MB} MB.\n")
        else:
            diff = "".join(f"{line}\n" for line in _lines(change, content, shown))
            is_taken_on = not diff and change.action == "changed"
            diffs.append(
                f"The {change.kind} {change.name} reads the same, and becomes yours.\n" if is_taken_on else diff
            )
            left -= len(diffs[-1])
    return diffs


def _lines(change: Change, content: Callable[[str], bytes], shown: dict[tuple[str, ...], str]) -> Iterator[str]:
    old, new = change.old, change.new
    if change.kind == PIPELINE:
        assert not isinstance(old, StoredRecord) and not isinstance(new, StoredRecord)
        return changes_between(old, new.version if new else None, content, shown)
    assert not isinstance(old, PipelineVersion) and not isinstance(new, Saved)

    def as_yaml(data: Json) -> list[str]:
        return plain_lines(write_yaml({change.name: data} if change.kind == VARIABLE else without_pasted_keys(data)))

    before, after = (as_yaml(one.content) if one else [] for one in (old, new))
    return unified_diff(before, after, *(f"{change.kind}s/{change.name}" if one else "/dev/null" for one in (old, new)))
