"""Whether a step runs, once all its sources have ended."""

from collections.abc import Mapping

from ..definition import Edge, StepKind
from ..graph import Graph
from ..plan import Plan
from .progress import Outcome, StepStatus


def is_live(edge: Edge, source: Outcome, default_route: str | None) -> bool:
    if source.status is StepStatus.SKIPPED:
        return False
    has_failed = source.status is StepStatus.FAILED
    if edge.outcome == "failed":
        return has_failed
    route = default_route if edge.route is None else edge.route
    if route is not None:
        return not has_failed and route in source.routes
    return not (has_failed and edge.outcome == "succeeded")


def should_run(plan: Plan, graph: Graph, number: int, ended: Mapping[int, Outcome]) -> bool:
    """`ended` leaves out the steps that the run's start does not reach, so their edges are ignored."""
    any_will_do = graph.steps[number].kind in (StepKind.JOIN, StepKind.TERMINAL)
    sources = live_sources = 0
    for source, edges in graph.sources[number].items():
        if outcome := ended.get(source):
            default_route = plan.traits[graph.steps[source].id].default_route
            live = any(is_live(edge, outcome, default_route) for edge in edges)
            # A gate that ran and said no holds a join back, whatever its other sources did.
            if not live and (not any_will_do or (default_route and outcome.status is not StepStatus.SKIPPED)):
                return False
            sources, live_sources = sources + 1, live_sources + live
    return live_sources > 0 or sources == 0
