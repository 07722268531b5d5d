"""Saves a run's artifacts to a folder."""

import os
from pathlib import Path

from ..engine.errors import Conflict, NotFound, Refused, suggestion
from .client import Api, route


def save_artifacts(
    api: Api, run_id: str, names: list[str], folder: Path, *, replace: bool, unmasked: bool
) -> dict[str, Path]:
    kept = [artifact["name"] for artifact in api.items(route("runs", run_id, "artifacts"))]
    if not kept:
        raise NotFound(f"Run {run_id} has no artifacts. A step keeps files by naming them in `artifacts`.")
    if absent := sorted(set(names).difference(kept)):
        raise NotFound(f"Run {run_id} has no artifact '{absent[0]}'. {suggestion(absent[0], kept)}".strip())
    targets = {name: folder / name for name in names or kept}
    for name, path in targets.items():
        if not path.resolve().is_relative_to(folder.resolve()):
            raise Refused(f"The artifact '{name}' would be saved outside {folder}.")
        if path.exists() and not replace:
            raise Conflict(f"{path} exists. Choose another folder with --to, or replace it with --force.")
    for name, path in targets.items():
        _save(api, route("runs", run_id, "artifacts", *name.split("/")), path, unmasked)
    return targets


def _save(api: Api, source: str, path: Path, unmasked: bool) -> None:
    """A download that breaks off leaves nothing under the artifact's name."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".stepwell-{os.getpid()}.part")
    try:
        with api.stream("GET", source, params={"unmasked": unmasked}) as response, partial.open("wb") as file:
            file.writelines(response.iter_bytes())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
