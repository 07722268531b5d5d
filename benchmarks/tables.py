"""The figures of one run as Markdown: times, and ratios beside their targets."""

import statistics
from collections.abc import Iterable

from workloads import AT_ONCE, FULL, MEDIUM, SHORT, Sizes

Figures = dict[str, list[float]]

TITLES = {
    "stepwell default": "Stepwell, default `@body`",
    "stepwell pure": "Stepwell, `pure=True`",
    "stepwell set": "Stepwell, `pipeline.set`",
    "temporal stock": "Hand-written Temporal, stock",
    "temporal tuned": "Hand-written Temporal, tuned",
    "prefect": "Prefect",
    "n8n": "n8n",
    "dbos": "DBOS",
    "langgraph": "LangGraph",
}
# How many times as fast Stepwell means to be. Of the tuned Temporal, its floor, it means to be within 1.25.
TARGETS = {
    ("stepwell default", "temporal stock"): (4, 6, 1.5, 20),
    ("stepwell default", "temporal tuned"): (None, 1 / 1.25, None, None),
    ("stepwell default", "prefect"): (2, None, 2, 20),
    ("stepwell set", "n8n"): (2, 10, 3, 4),
    ("stepwell pure", "dbos"): (None, 0.7, None, 8),
    ("stepwell pure", "langgraph"): (None, None, None, None),
}


def medians(rounds: Iterable[Figures]) -> Figures:
    samples: dict[str, list[list[float]]] = {}
    for figures in rounds:
        for name, seconds in figures.items():
            samples.setdefault(name, []).append(seconds)
    return {name: list(map(statistics.median, zip(*rows, strict=True))) for name, rows in samples.items()}


def markdown(figures: Figures, sizes: Sizes) -> str:
    workloads = [
        f"{SHORT}-step run",
        f"{sizes.long}-step chain",
        f"{MEDIUM}-step runs, {AT_ONCE} at once, each",
        f"{sizes.width:,}-item fan-out",
    ]
    times = [[title, *map(_milliseconds, figures[name])] for name, title in TITLES.items() if name in figures]
    ratios = []
    for (ours, peer), targets in TARGETS.items():
        if ours in figures and peer in figures:
            # The targets are for the full sizes.
            cells = map(_ratio, figures[ours], figures[peer], targets if sizes is FULL else [None] * len(targets))
            ratios.append([TITLES[ours], TITLES[peer], *cells])
    tables = [table(["Milliseconds", *workloads], times)]
    if ratios:
        tables.append(table(["Times as fast", "As", *workloads], ratios))
    return "\n\n".join(tables)


def _milliseconds(seconds: float) -> str:
    return f"{seconds * 1000:,.{1 if seconds < 0.1 else 0}f}"


def _ratio(ours: float, theirs: float, target: float | None) -> str:
    ratio = theirs / ours
    shown = f"{ratio:.{2 if ratio < 10 else 1}f}"
    return shown if target is None else f"{shown} (target {target:g}: {'met' if ratio >= target else '**missed**'})"


def table(headings: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(cells)} |" for cells in [headings, ["---"] * len(headings), *rows])
