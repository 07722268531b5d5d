"""An input of type `repo` stands for five keys."""

from collections.abc import Callable
from dataclasses import dataclass

from .definition import PipelineDefinition, PipelineInput
from .jsondata import Json

REPO_KEYS = ("repo_id", "repo_local_path", "repo_full_name", "repo_owner", "repo_name")


@dataclass(frozen=True)
class KnownRepo:
    id: str
    full_name: str
    local_path: str | None


FindRepo = Callable[[str], KnownRepo | None]


def repo_input(definition: PipelineDefinition) -> PipelineInput | None:
    """The one that is expanded: the first."""
    return next((declared for declared in definition.inputs if declared.type == "repo"), None)


def with_repo_keys(definition: PipelineDefinition, input: dict[str, Json], find: FindRepo | None) -> dict[str, Json]:
    """A name that is not registered stands for itself. A key that another input declares stays that input's."""
    declared = repo_input(definition)
    if declared is None or not (name := input.get(declared.key, "").strip()):
        return input
    repo = (find and find(name)) or KnownRepo(name, name, name if name.startswith("/") else None)
    owner, _, short = repo.full_name.rstrip("/").rpartition("/")
    keys = dict(zip(REPO_KEYS, (repo.id, repo.local_path, repo.full_name, owner, short), strict=True))
    taken = {other.key for other in definition.inputs if other is not declared}
    return input | {key: value for key, value in keys.items() if value is not None and key not in taken}
