"""From reviewers' findings to a verdict, by rule and with no model's say."""

from collections import Counter
from typing import Literal, get_args

from pydantic import BaseModel

from ...engine.errors import StepError
from ...engine.jsondata import Json, folded

Severity = Literal["blocker", "major", "minor", "nit"]

_SEVERITIES = get_args(Severity)
_HEADLINES = {"changes_needed": "Changes needed", "comments": "Minor comments", "clean": "No findings"}
LEVEL_BRIEFS = {
    "light": "Report only what would break in use. Leave out style and small risks.",
    "balanced": "Report what a careful colleague would want changed before merging. Leave out matters of taste.",
    "thorough": "Report every real problem, small ones too, and follow each change into the code that calls it.",
}


class Finding(BaseModel):
    severity: Severity
    title: str
    file: str | None = None
    line: int | None = None
    detail: str | None = None


def review_level(given: Json) -> str:
    if (level := folded(given or "balanced")) not in LEVEL_BRIEFS:
        raise StepError(f"`review_level` must be one of {', '.join(LEVEL_BRIEFS)}", retry=False)
    return level


def verdict_of(walkthrough: str, findings: list[Finding] | None, sha: str | None, seen_whole: bool) -> dict[str, Json]:
    """`findings` is None where the reviewers gave only prose, which no rule can rate."""
    gravest_first = sorted(
        findings or (), key=lambda one: (_SEVERITIES.index(one.severity), one.file or "", one.line or 0)
    )
    distinct: dict[object, Finding] = {}
    for one in gravest_first:
        distinct.setdefault((one.file, one.line, one.title.casefold()), one)
    counts = Counter(one.severity for one in distinct.values())
    if findings is None:
        verdict = "unrated"
    else:
        verdict = "changes_needed" if counts["blocker"] or counts["major"] else "comments" if counts else "clean"
    sections = [
        f"## Review: {_HEADLINES[verdict]}" if verdict in _HEADLINES else "## Review",
        "" if seen_whole else "**The diff was too long to be shown whole, so parts of it may be unread.**",
        walkthrough.strip(),
        "\n".join(map(_item, distinct.values())),
        f"Reviewed at {sha}." if sha else "",
    ]
    return {
        "verdict": verdict,
        "counts": {severity: counts[severity] for severity in _SEVERITIES},
        "findings": [one.model_dump() for one in distinct.values()],
        "body": "\n\n".join(filter(None, sections)),
    }


def _item(finding: Finding) -> str:
    place = f" `{finding.file}{f':{finding.line}' if finding.line else ''}`" if finding.file else ""
    return "\n  ".join([f"- **{finding.severity}**{place}: {finding.title}", *(finding.detail or "").splitlines()])
