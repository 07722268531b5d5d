"""Bodies that look after repositories: their worktrees, and the index of their symbols."""

from ...bodies.subjects import Subjects, also_writing
from ...engine.bodies import Settings, body
from ...engine.context import StepContext, StepResult
from ...engine.definition import Duration
from ...engine.durations import parse_duration
from ...engine.errors import StepError
from ...engine.jsondata import Json
from .models import CleanupScope, SymbolIndex, WorktreeCleanup

_TO_CLEAN = Subjects(
    ticketId=["ticket_id"], repoFullName=["repo_full_name"], prNumber=["pr_number"], spaceId=["space_id"]
)
_TO_INDEX = Subjects(repoId=["repo_id"], path=["repo_local_path"])


def _cleanup_reads(settings: Settings) -> list[str]:
    """A step that names its subject is not led elsewhere by the state."""
    if "ticketId" in settings or "spaceId" in settings:
        return []
    wanted = _TO_CLEAN.reads(settings)
    return [name for name in wanted if name in ("repo_full_name", "pr_number")] if "prNumber" in settings else wanted


@body("repos.cleanup", reads=_cleanup_reads)
async def clean_up(
    context: StepContext,
    ticket_id: str | None = None,
    repo_full_name: str | None = None,
    pr_number: str | None = None,
    space_id: str | None = None,
    keep_failed_for: Duration = "7d",
) -> Json:
    """Removes the worktrees of a ticket, a pull request or a space, or all; none in use or with unpushed work."""
    readable = _cleanup_reads(context.step.settings)

    def subject(setting: str, name: str, given: str | None) -> str:
        return _TO_CLEAN.text(context, setting, given) if name in readable else (given or "").strip()

    repo, number = (
        subject("repoFullName", "repo_full_name", repo_full_name),
        subject("prNumber", "pr_number", pr_number),
    )
    if ticket := subject("ticketId", "ticket_id", ticket_id):
        name, scope = f"ticket {ticket}", CleanupScope(None, {"ticket_id": ticket})
    elif repo and number:
        name, scope = f"{repo}#{number}", CleanupScope(None, {"repo_full_name": repo, "pr_number": number})
    elif space := subject("spaceId", "space_id", space_id):
        name, scope = f"space {space}", CleanupScope(space, {})
    elif context.step.settings.keys() - {"keepFailedFor"}:
        remedy = "It takes `ticketId`, `repoFullName` with `prNumber`, or `spaceId`; leave them all out to sweep"
        raise StepError(f"the step's settings name nothing to clean up. {remedy}", retry=False)
    else:
        name, scope = "sweep", CleanupScope(None, {}, parse_duration(keep_failed_for))
    return {"scope": name, **await context.service(WorktreeCleanup).clean(scope)}


@body("code.index", reads=_TO_INDEX.reads, writes=["index_summary"])
async def index_code(context: StepContext, repo_id: str | None = None, path: str | None = None) -> StepResult:
    """Indexes the definitions in a repository's latest commit. Only files that have changed are parsed again."""
    named = path or _TO_INDEX.text(context, "repoId", repo_id) or _TO_INDEX.text(context, "path", path)
    if not named:
        raise StepError("there is no repository to index: give the step `repoId` or `path`", retry=False)
    summary = await context.service(SymbolIndex).update(named)
    return also_writing(context, summary, index_summary=summary)
