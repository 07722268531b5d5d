"""`Hooks`: where the core lets features in. A list is called in the order of `app.FEATURES`, the core's own first."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from pathlib import Path

from sqlalchemy import Connection, Select

from ..engine.bodies import StepContext
from ..engine.compiled import CompiledPipeline
from ..engine.inputs import KnownRepo
from ..engine.scheduler.progress import Ending
from ..store.tables.runs import PipelineRun
from .sources import Prepared


async def _no_git_folders(context: StepContext, space_id: str) -> dict[Path, Path]:
    return {}


@dataclass
class Hooks:
    """One that takes a connection is part of the caller's transaction."""

    store_opened: list[Callable[[Connection], None]] = field(default_factory=list)
    """At each start of a process."""
    workspace_created: list[Callable[[Connection, str], None]] = field(default_factory=list)
    file_uploaded: list[Callable[[str, Prepared], Awaitable[Prepared]]] = field(default_factory=list)
    """Gets the workspace and a user's pipeline file, and may change it or add faults."""
    run_starting: list[Callable[[Connection, str, CompiledPipeline, str], None]] = field(default_factory=list)
    """Gets the workspace, the version and the event type, and may raise Refused."""
    run_ended: list[Callable[[Connection, PipelineRun, Ending], None]] = field(default_factory=list)
    run_retried: list[Callable[[Connection, PipelineRun, PipelineRun], None]] = field(default_factory=list)
    """Gets the old run and the new."""
    runs_deleted: list[Callable[[Connection, Select[str]], None]] = field(default_factory=list)
    """Gets a query for the ids of the runs that retention is about to delete."""
    closing: list[Callable[[], None]] = field(default_factory=list)
    """As the process stops. It may block."""

    find_repo: Callable[[Connection, str, str], KnownRepo | None] = lambda connection, workspace, name: None
    """For an input of the type `repo`."""
    repo_ids: Callable[[Connection, str], list[str]] = lambda connection, workspace: []
    """For a schedule that runs once for each repository."""
    space_git_folders: Callable[[StepContext, str], Awaitable[dict[Path, Path]]] = _no_git_folders
    """For a script's sandbox: each worktree of a space, with the git folder of its repository."""
