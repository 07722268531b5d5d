"""What a run and the runs before it have done, from the store: their progress, their logs and their effects."""

from collections.abc import Collection, Iterator

from msgspec.structs import replace
from sqlalchemy import Connection

from ...engine.retry.record import Effect, Log, RetryRecord, progress_from_log
from ...engine.scheduler.progress import RunProgress
from ...store import claims, nodes, runs, waits
from ...store.tables.runs import PipelineRun
from ...store.versions import VersionCache


def progress_at_end(connection: Connection, cache: VersionCache, run: PipelineRun) -> RunProgress:
    progress: RunProgress | None = runs.data(connection, run.id, "progress")
    if progress is not None:
        return progress
    top_level = (node for node in nodes.latest_of_each_step(connection, run.id) if not node.trail)
    return progress_from_log(cache.read(connection, run.workspace_id, run.digest), top_level)


class Chain:
    """A run, and the runs that it retries, back to one that began with a record of all that went before."""

    def __init__(self, connection: Connection, cache: VersionCache, last: PipelineRun) -> None:
        self._connection, self._cache, self._runs = connection, cache, [last]
        while True:
            self._before: RetryRecord = runs.data(connection, self._runs[0].id, "retry") or RetryRecord()
            earlier = self._runs[0].retry_of
            if self._before.effects is not None or not (earlier and (run := runs.by_id(connection, earlier))):
                return
            self._runs.insert(0, run)

    def log(self) -> Log:
        before = self._before.log or Log()
        log = Log(dict(before.ended), dict(before.last_rounds))
        for run in self._runs:
            compiled = self._cache.read(self._connection, run.workspace_id, run.digest)
            log.add(compiled, nodes.in_range(self._connection, run.id, range(2**31)))
        return log

    def effects(self, also_of: Collection[str] = ()) -> list[Effect]:
        """`also_of` has steps that passed for idempotent when they ran, and so made no claims."""
        before = self._before.effects or []
        found = {(one.path, one.is_gone): one for one in before}
        for effect in (effect for run in self._runs for effect in self._of_run(run, also_of)):
            earlier = found.get((effect.path, False))
            found[effect.path, False] = replace(
                effect, has_failed=effect.has_failed and (not earlier or earlier.has_failed)
            )
        if not any(one.call_key for one in found.values()):
            return list(found.values())
        # A called run may have been retried by itself since.
        risky = claims.calls_with_effects(self._connection, self._runs[0].family)
        return [replace(one, is_harmless=one.call_key not in risky) if one.call_key else one for one in found.values()]

    def _of_run(self, run: PipelineRun, also_of: Collection[str]) -> Iterator[Effect]:
        connection = self._connection
        steps = self._cache.read(connection, run.workspace_id, run.digest).steps
        begun = claims.begun(connection, run.id)
        places = nodes.places(connection, run.id, begun)
        for seq, has_failed in begun.items():
            step_id, path = places.get(seq, ("", ""))
            yield Effect(path, step_id, steps[step_id].body_key if step_id else None, has_failed)
        for node in nodes.of_steps(connection, run.id, also_of) if also_of else ():
            if node.attempts and not node.kept:
                yield Effect(node.path, node.step, steps[node.step].body_key)
        for step_id, path, call_key in waits.calls_of(connection, run.id):
            yield Effect(path, step_id, steps[step_id].body_key, call_key=call_key)
