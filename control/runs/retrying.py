"""Retrying a run."""

from collections.abc import Mapping

from sqlalchemy import Connection

from ...engine.errors import Conflict, Forbidden, NotFound
from ...engine.scheduler.progress import RunProgress, RunStatus
from ...engine.scheduler.rewind import progress_from_log, rewind
from ...store import nodes, outbox, runs
from ...store.tables.runs import PipelineRun
from ...store.versions import VersionCache
from ..callers import Caller
from ..rights import joined, rights_of, trusting
from ..services import Services
from .budgets import set_run_budget
from .starting import Given, add_run, new_run_id, sealed_environment, starters_of, version_of

_INHERITED = ("event", "event_depth", "family", "directory", "call_depth", "call_key", "parent_run_id")


def retry_run(
    connection: Connection,
    services: Services,
    caller: Caller,
    run_id: str,
    *,
    start: str | None = None,
    force: bool = False,
    environment: Mapping[str, str] | None = None,
    budget_usd: float | None = None,
) -> PipelineRun:
    """A new run, on the same version and directory, that keeps what the old one finished."""
    workspace = caller.workspace
    if not (old := runs.locked(connection, runs.find(connection, workspace, run_id).id)):
        raise NotFound(f"There is no run '{run_id}'.")
    if old.dry_run:
        raise Conflict(f"Run {old.id} is a dry run, which has no results to go on from. Start a new run.")
    if old.status not in (RunStatus.FAILED, RunStatus.CANCELLED):
        raise Conflict(f"Run {old.id} is {old.status}. Only a failed or cancelled run can be retried.")
    latest = runs.newest_in_family(connection, old.family, directory=old.directory) or old
    if latest.id != old.id and (latest.finished_at is None or not force):
        # The later run has gone further, so going on from this one would do that work a second time.
        remedy = "Wait for it to end." if latest.finished_at is None else "Retry that one, or say force."
        raise Conflict(f"Run {old.id} has been retried already, as {latest.id}, which is {latest.status}. {remedy}")
    if old.template_version is None and not set(caller.authors) <= set(old.authors):
        environment = _environment_from_another(connection, caller, old, environment)
    sealed = sealed_environment(
        services.vault, version_of(connection, services.cache, old), environment, old.environment
    )
    starters = joined(starters_of(connection, old), starters_of(connection, latest), (caller.as_author,))
    columns = {"started_by": caller.name, "starters": starters, "environment": sealed}
    run = add_retry(connection, services, old, new_run_id(), columns, start=start, force=force)
    for retried in services.hooks.run_retried:
        retried(connection, old, run)
    if budget_usd:
        set_run_budget(connection, run, budget_usd)
    outbox.post(connection, workspace, run.id, "start")
    return run


def _environment_from_another(
    connection: Connection, caller: Caller, run: PipelineRun, environment: Mapping[str, str] | None
) -> Mapping[str, str] | None:
    """A value for PATH or BASH_ENV is as good as a script."""
    rights = rights_of(connection, run.workspace_id, caller.authors)
    if rights.unconfined or not rights_of(connection, run.workspace_id, run.authors).unconfined:
        return environment
    if environment:
        raise Forbidden(
            f"Run {run.id} is not confined, so {caller.name} may not give it new values for {', '.join(environment)}. "
            f"Retry it with those unset, or have the owner run {trusting(run.workspace_id, rights)}."
        )
    return None


def add_retry(
    connection: Connection,
    services: Services,
    old: PipelineRun,
    run_id: str,
    columns: Mapping[str, object],
    *,
    start: str | None = None,
    force: bool = False,
    given: Given | None = None,
) -> PipelineRun:
    """`given` is an input and its queue's key, in place of the old run's."""
    version = version_of(connection, services.cache, old)
    progress = rewind(version.compiled, progress_at_end(connection, services.cache, old), run_id, start, force)
    inherited = {name: getattr(old, name) for name in _INHERITED} | {"retry_of": old.id}
    given = given or Given(runs.data(connection, old.id, "input"), old.queue_key)
    runs.copy_artifacts(connection, old.id, run_id)
    return add_run(connection, services, version, run_id, given, {**inherited, **columns}, progress)


def progress_at_end(connection: Connection, cache: VersionCache, run: PipelineRun) -> RunProgress:
    progress: RunProgress | None = runs.data(connection, run.id, "progress")
    if progress is not None:
        return progress
    top_level = (node for node in nodes.latest_of_each_step(connection, run.id) if not node.trail)
    return progress_from_log(cache.read(connection, run.workspace_id, run.digest), top_level)
