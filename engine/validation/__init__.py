"""Validation: every fault of a definition at once, each with its place and a remedy."""

from collections.abc import Iterable

from ..definition import PipelineDefinition
from ..errors import Fault, Location
from ..limits import PIPELINE_STEPS
from .edges import check_edges, check_ids, warn_of_dead_steps
from .names import check_names, check_secret_names, warn_of_unrendered
from .settings import check_settings
from .steps import check_globs, check_step
from .subjects import DefinitionRegistry, Findings, subjects_of
from .triggers import check_inputs, check_triggers, warn_of_events


def validate(
    definition: PipelineDefinition, registry: DefinitionRegistry, *, unread: Iterable[Location] = ()
) -> list[Fault]:
    """Errors and warnings.

    `unread` lists the places that a reader could not make sense of and has reported already. Nothing more is
    said of them, nor of what could follow from them.
    """
    if faults := check_step_count(sum(1 for _ in definition.walk())):
        return faults
    findings = Findings(unread)
    check_secret_names(definition, registry, findings)
    check_inputs(definition, findings)
    check_triggers(definition, registry.event_types, findings)
    check_globs(definition.files, ("files",), "the pipeline file's folder", findings.error)
    main = subjects_of(definition.steps, ("steps",), registry, findings)
    final = subjects_of(definition.finally_steps, ("finally",), registry, findings)
    lists = [*main.with_nested(), *final.with_nested()]
    by_id = check_ids(lists)
    for steps in lists:
        for subject in steps.subjects:
            check_step(subject, definition)
            check_settings(subject, registry)
        if check_edges(steps, by_id):
            warn_of_dead_steps(steps)
    check_names(definition, registry, main, final, findings)
    warn_of_events(definition, registry.event_types, findings)
    warn_of_unrendered(definition, (subject for steps in lists for subject in steps.subjects), findings)
    return findings.faults


def check_step_count(count: int) -> list[Fault]:
    if count <= PIPELINE_STEPS:
        return []
    message = f"The pipeline has {count:,} steps, and the limit is {PIPELINE_STEPS:,}."
    return [Fault(("steps",), message, "Use `forEach`, or split it with flow.callPipeline.")]
