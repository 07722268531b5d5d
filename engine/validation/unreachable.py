"""Warnings for steps that can never run."""

from ..definition import Edge, StepKind
from .subjects import StepList, Subject

Ending = tuple[str, str | None]
"""One way for a step to end: its outcome and its route."""


def warn_of_dead_steps(steps: StepList) -> None:
    graph = steps.graph
    triggers = sum(1 << number for number in graph.triggers)
    starts = [(before | 1 << number) & triggers for number, before in enumerate(graph.ancestors)]
    # Each way in which a step can end has a bit, and `ruled_out` holds those that cannot have happened if a step
    # runs. A spare bit follows each step's own, so one addition shows whether all of any step's are ruled out.
    endings: list[dict[Ending, int]] = []
    ruled_out: list[int] = []
    lowest = spare = 0
    for number, subject in enumerate(steps.in_graph_order):
        by_source = {
            source: ruled_out[source] | _unmatched(endings[source], edges, steps.in_graph_order[source])
            for source, edges in graph.sources[number].items()
        }
        bits = 0
        if triggers and not starts[number]:
            message = "no trigger step leads to it, so it is always skipped."
            subject.warn(("after",), message, "Add a step that the run reaches to its `after`, or remove it.")
        elif subject.step.kind in (StepKind.JOIN, StepKind.TERMINAL):
            bits = -1 if by_source else 0
            for more in by_source.values():
                bits &= more
        else:
            for source, more in by_source.items():
                # The edges of a source that only some starts reach are ignored in the other runs.
                bits |= more if starts[source] == starts[number] else 0
            if (bits + lowest) & spare:
                message = "it waits for all its sources, and they exclude each other, so it is always skipped."
                remedy = "Make it `kind: join`, or put a join before it, to run after whichever branch was taken."
                subject.warn(("after",), message, remedy)
                bits = 0
        ruled_out.append(bits)
        ways = _endings(subject, graph.routes_taken_up(number))
        offset = spare.bit_length()
        endings.append({way: 1 << offset + index for index, way in enumerate(ways)})
        if ways:
            lowest |= 1 << offset
            spare |= 1 << offset + len(ways)


def _endings(subject: Subject, routes: set[str]) -> list[Ending]:
    # A user's body may pick several routes at once, so its routes exclude nothing.
    body = subject.body
    picks_one = body is not None and body.built_in and subject.routes is not None
    named = {*routes, *filter(None, [body.default_route])} if body and picks_one else set()
    if not named and not subject.step.continue_on_fail:
        return []
    return [("failed", None), ("succeeded", None), *(("succeeded", route) for route in named)]


def _unmatched(endings: dict[Ending, int], edges: list[Edge], source: Subject) -> int:
    if not endings:
        return 0
    failed = endings["failed", None]
    every = (failed << len(endings)) - failed
    matched = 0
    for edge in edges:
        route = edge.route or (source.body.default_route if source.body and source.runs_body_once else None)
        if edge.outcome == "failed":
            matched |= failed
        elif route is not None:
            matched |= endings.get(("succeeded", route), every - failed)
        else:
            matched |= every - failed if edge.outcome else every
    return every - matched
