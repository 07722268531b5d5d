"""Working out a retry, with the runs that it will call again. It only reads, and may take a while."""

from collections.abc import Callable, Container, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Literal

from sqlalchemy import Connection
from typing_extensions import TypedDict

from ...engine.bodies import for_settings
from ...engine.compiled import Execution
from ...engine.definition import VARS
from ...engine.errors import Conflict, Refused, StepError, suggestion
from ...engine.invocation import checked
from ...engine.jsondata import Json, encode
from ...engine.limits import LOOP_ITEMS
from ...engine.results import CHILD_RUN
from ...engine.retry.changes import Changes
from ...engine.retry.planning import Plan, plan_retry, quoted
from ...engine.retry.record import Effect, Log, RetryRecord, Terms
from ...engine.scheduler.progress import RunStatus, StepStatus, idempotency_key
from ...engine.templates.renderer import TemplateRenderer
from ...engine.values import Value
from ...store import blobs, nodes, runs
from ...store.blobs import digest_of
from ...store.tables.runs import PipelineRun
from ...store.values import RunValues
from ..rights import joined
from ..services import Services
from .fixed_variables import variables_for
from .retry_records import Chain, progress_at_end
from .starting import Start, Version, checked_input, variables_now, version_of, version_to_run

_CALLS_SHOWN = 20


class PlannedStep(TypedDict):
    stepId: str
    action: Literal["keep", "resume", "run", "skip"]
    """`resume` keeps what the step has finished, and runs the rest."""
    reason: str | None
    keptParts: int
    """Items or rounds."""
    redoneParts: int
    """Items, rounds or nested steps that had finished, and run again."""
    needsForce: list[str]
    """Itself or its nested steps."""


class PlannedCall(TypedDict):
    path: str
    runId: str
    templateId: str
    steps: list[PlannedStep]


class RetryPlan(TypedDict):
    runId: str
    templateId: str
    templateVersion: int | None
    digest: str
    steps: list[PlannedStep]
    """Top-level and `finally` steps."""
    calls: list[PlannedCall]
    """The first of the called runs that go on from where they were."""
    needsForce: list[str]
    """Steps that are not idempotent, have begun, and would run again: in called runs too, and allowed or not."""
    finallyRan: list[str]
    """Those that may have undone earlier work."""
    refusal: str | None
    """Why the retry would be refused as it was asked for."""
    notes: list[str]


def call_key(key: str, template_id: str) -> str:
    """Without the input, which may name the attempt or the run, and so make every try look like a new call."""
    return digest_of(encode([key, template_id]))


class PlannedRetry:
    def __init__(
        self,
        connection: Connection,
        services: Services,
        old: PipelineRun,
        version: Version,
        terms: Terms,
        run_id: str,
        *,
        start: str | None = None,
        given: Start | None = None,
    ) -> None:
        """`given` has a call's input as it now renders. Raises Refused."""
        self._connection, self._services, self._start = connection, services, start
        self.old, self.version, self.terms, self.run_id = old, version, terms, run_id
        self.values = RunValues(services.values, old.workspace_id, old.family, given.masker if given else None)
        self._was = version_of(connection, services.cache, old)
        self._chain = Chain(connection, services.cache, old)
        self.start = given
        self.variables = variables_now(connection, version) if terms.is_mended else None
        if terms.is_mended and not given:
            self.start = Start(
                old.started_by, self._old_input, event=old.event, masker=self.values.masker, is_call=True
            )
            self.start.input_by = ()
        self._plan_all()
        if altering := [self._step_of[call.old.id] for call in self.calls.values() if call._changes.alters_effects]:
            self._plan_all(altering)
        self.finally_ran = [] if start else self._finally_with_effects()
        self.record = RetryRecord(terms)
        if terms.is_mended:
            self.record.effects, self.record.log = self.plan.effects, self.plan.moved_log(self._log)
        self._notes = list(self._what_a_plain_retry_misses())
        if old.superseded_by:
            self._notes.append(f"Run {old.superseded_by} superseded this one, so a retry may undo what that has done.")

    def _plan_all(self, changed_calls: list[str] | None = None) -> None:
        old, terms = self.old, self.terms
        compiled = self.version.compiled
        was = compiled if self.version.digest == old.digest else self._was.compiled
        inputs = _differing(self._old_input, self._new_input) if terms.is_mended else ()
        variables = _differing(self._old_variables, self.variables or {}) if terms.is_mended else ()
        ended = progress_at_end(self._connection, self._services.cache, old)
        self._changes = Changes(was, compiled, inputs, variables, self._read_file)
        self._changes.settle(ended, changed_calls or ())
        risky = (name for name, traits in compiled.traits.items() if not traits.idempotent)
        newly_risky = [name for name in risky if name in was.traits and was.traits[name].idempotent]
        effects = [one for one in self._chain.effects(newly_risky) if not (terms.is_automatic and one.has_failed)]
        self.plan: Plan = plan_retry(
            self._changes,
            ended,
            effects,
            self,
            run_id=self.run_id,
            event=old.event,
            start=self._start,
            start_over=terms.force,
        )
        self.calls: dict[str, PlannedRetry] = {}
        self._step_of: dict[str, str] = {}
        self._repeated: dict[str, None] = {}
        for effect in self.plan.repeated:
            if not (child := self._goes_on(effect)):
                self._repeated |= {} if effect.is_harmless else {effect.step: None}
            elif terms.is_mended or not effect.is_harmless:
                self.calls[effect.path] = plan_call(self._connection, self._services, child, terms, self.run_id)
                self._step_of[child.id] = effect.step

    def _goes_on(self, effect: Effect) -> PipelineRun | None:
        """The called run, if the step will find it again."""
        compiled = self.version.compiled
        if not effect.call_key or effect.is_gone or compiled.traits[effect.step].waits_for != CHILD_RUN:
            return None
        child = runs.newest_in_family(self._connection, self.old.family, call_key=effect.call_key)
        was = self._was.compiled.steps.get(effect.step)
        if not (child and was) or was.settings.get("templateId") != compiled.steps[effect.step].settings.get(
            "templateId"
        ):
            return None
        epoch = self.plan.progress.epoch_at(compiled.outermost(effect.step), effect.path)
        key = idempotency_key(self.old.directory, epoch, effect.path)
        return child if call_key(key, child.template_id) == effect.call_key else None

    def _finally_with_effects(self) -> list[str]:
        compiled, registry = self._was.compiled, self._services.registry

        def may_undo(step_id: str) -> bool:
            step, traits = compiled.steps[step_id], compiled.traits[step_id]
            body = registry.get(step.body_key or "")
            only_reads = body and traits.idempotent and for_settings(body.read_only, step.settings)
            return traits.execution is Execution.ACTIVITY and not only_reads

        if not (risky := [name for name in compiled.steps if compiled.is_in_finally(name) and may_undo(name)]):
            return []
        logged = nodes.of_steps(self._connection, self.old.id, risky)
        ran = {node.step for node in logged if node.status is not StepStatus.SKIPPED}
        return [step_id for step_id in risky if step_id in ran]

    def _what_a_plain_retry_misses(self) -> Iterator[str]:
        old, connection = self.old, self._connection
        if self.terms.is_mended or old.template_version is None:
            return
        try:
            published = version_to_run(connection, self._services.cache, old.workspace_id, old.template_id)
        except Refused:
            return
        news = [f"version {published.number}"] if published.digest != old.digest else []
        now = variables_for(connection, old.workspace_id, self._was.compiled.version)
        changed = _differing(self._old_variables, now or {})
        if news := news + [f"the new {VARS}.{name}" for name in changed[:10]]:
            yield f"This retry goes on as the run began. The published version would take {' and '.join(news)}."

    def _with_calls(self, prefix: str = "") -> Iterator[tuple[str, "PlannedRetry"]]:
        yield prefix, self
        for path, call in self.calls.items():
            yield from call._with_calls(f"{prefix} → {path}" if prefix else path)

    def _step_ids(self) -> list[Container[str]]:
        return [version.compiled.steps for _, one in self._with_calls() for version in (one._was, one.version)]

    def _unallowed(self, step_ids: list[str]) -> list[str]:
        def with_those_around(step_id: str) -> set[str]:
            compiled = self.version.compiled if step_id in self.version.compiled.steps else self._was.compiled
            step = compiled.steps.get(step_id)
            return {outer.id for outer in compiled.around(step)} if step else {step_id}

        return [step_id for step_id in step_ids if with_those_around(step_id).isdisjoint(self.terms.allow)]

    @property
    def refusal(self) -> str | None:
        """It names no run, so that many runs' refusals can be told together."""
        for path, one in self._with_calls():
            where = f" in the call of '{one.old.template_id}'" if path else ""
            if ran := one._unallowed(one.finally_ran):
                remedy = "" if path else "Say which step to retry from (--from), or "
                return (
                    f"The `finally` steps ran{where} ({quoted(ran)}) and may have undone earlier work. "
                    f"{remedy}{'allow' if remedy else 'Allow'} those steps by name (--allow) if they have not."
                )
            if (repeated := one._unallowed(list(one._repeated))) and not self.terms.force:
                gone = [step_id for step_id in repeated if step_id not in one.version.compiled.steps]
                renamed = (
                    f" If {quoted(gone)} only has a new id, give it the old one back to keep its result."
                    if gone
                    else ""
                )
                unknown = [name for name in self.terms.allow if not any(name in of for of in self._step_ids())]
                typo = (
                    f" There is no step '{unknown[0]}'. {suggestion(unknown[0], repeated)}".rstrip() if unknown else ""
                )
                return (
                    f"This retry would repeat work that is not idempotent and has begun{where}: {quoted(repeated)}."
                    f"{renamed} Check whether its effect happened. To run it again, allow the step by that name "
                    f"(--allow {repeated[0]}), or all such steps with force (--force).{typo}"
                )
        return None

    def require_safe(self) -> None:
        if refusal := self.refusal:
            raise Conflict(refusal).with_facts(needsForce=self.view()["needsForce"])

    def view(self) -> RetryPlan:
        every = list(self._with_calls())
        return {
            "runId": self.old.id,
            "templateId": self.old.template_id,
            "templateVersion": self.version.number,
            "digest": self.version.digest,
            "steps": self._steps(),
            "calls": [
                {"path": path, "runId": one.old.id, "templateId": one.old.template_id, "steps": one._steps()}
                for path, one in every[1 : _CALLS_SHOWN + 1]
            ],
            "needsForce": list(dict.fromkeys(step_id for _, one in every for step_id in one._repeated)),
            "finallyRan": list(dict.fromkeys(step_id for _, one in every for step_id in one.finally_ran)),
            "refusal": self.refusal,
            "notes": self._notes,
        }

    def _steps(self) -> list[PlannedStep]:
        compiled, within = self.version.compiled, dict[str, list[str]]()
        for step_id in self._repeated:
            within.setdefault(compiled.outermost(step_id), []).append(step_id)
        return [
            {
                "stepId": step_id,
                "action": "resume" if step_id in self.calls else fate.action,
                "reason": fate.reason,
                "keptParts": self.plan.counts.get(step_id, 0),
                "redoneParts": self.plan.redone[step_id],
                "needsForce": within.get(step_id, []),
            }
            for step_id, fate in self.plan.fates.items()
        ]

    @cached_property
    def _old_input(self) -> dict[str, Json]:
        return dict(self.values.resolve(runs.data(self._connection, self.old.id, "input")))

    @cached_property
    def _new_input(self) -> dict[str, Json]:
        assert self.start
        return checked_input(self._connection, self._services.hooks, self.version, self.start, self.variables)

    @cached_property
    def _old_variables(self) -> dict[str, Json]:
        stored: Value | None = runs.data(self._connection, self.old.id, "variables")
        return dict(self.values.resolve(stored)) if stored else {}

    @cached_property
    def _log(self) -> Log:
        return self._chain.log()

    def _read_file(self, key: str) -> str:
        return blobs.get(self._connection, self.old.workspace_id, blobs.PIPELINE_FILES, key)[0].decode(errors="ignore")

    # What `keeping.Values` asks for.

    def log(self) -> Log:
        return self._log

    def resolve(self, value: Value) -> Json:
        return self.values.resolve(value)

    def pack(self, data: Json) -> Value:
        return self.values.pack(data)

    def items(self, step_id: str, names: Mapping[str, Value], *, as_before: bool) -> list[Json]:
        as_before = as_before or not self.terms.is_mended
        compiled = (self._was if as_before else self.version).compiled
        input, variables = (self._old_input, self._old_variables) if as_before else (self._new_input, self.variables)
        known = input | {"input": input, "workspace_id": self.old.workspace_id}
        known |= {VARS: variables or {}} if compiled.version.variables else {}
        known |= {name: self.values.resolve(value) for name, value in names.items()}
        items = checked(TemplateRenderer(known).render(compiled.steps[step_id].items), "`items`")[0]
        if not isinstance(items, list) or len(items) > LOOP_ITEMS:
            raise StepError("`items` gives no list that a loop can take")
        return items


def plan_call(
    connection: Connection,
    services: Services,
    earlier: PipelineRun,
    terms: Terms,
    run_id: str,
    given: Callable[[Version], Start] | None = None,
) -> PlannedRetry:
    """For a called run that its caller's step goes on with."""
    if earlier.finished_at is None:
        raise Conflict(f"The run {earlier.id}, from an earlier call by this step, has not ended.")
    if earlier.status == RunStatus.COMPLETED:
        terms = Terms(is_automatic=True)
    version = version_for(connection, services, earlier, is_mended=terms.is_mended)
    return PlannedRetry(connection, services, earlier, version, terms, run_id, given=given and given(version))


def version_for(
    connection: Connection, services: Services, old: PipelineRun, *, is_mended: bool, digest: str | None = None
) -> Version:
    """A mended run goes on with the files and results of the old one, so it may do no more than that could."""
    if not is_mended:
        return version_of(connection, services.cache, old)
    version = version_to_run(connection, services.cache, old.workspace_id, old.template_id, digest)
    return replace(version, authors=joined(version.authors, old.authors))


def _differing(old: Mapping[str, Json], new: Mapping[str, Json]) -> list[str]:
    """As JSON, in which 1 is not true."""
    return [key for key in {**old, **new} if key not in old or key not in new or encode(old[key]) != encode(new[key])]
