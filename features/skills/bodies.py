"""`skills.analyze`."""

from ...bodies.subjects import Subjects, also_writing
from ...engine.bodies import StepContext, StepResult, body
from ...engine.event_types import EventType

_SUBJECT = Subjects(slug=["slug", "skill_slug"])

EVENT_TYPES = (
    EventType(
        "SkillUpdated",
        "A skill was installed or changed.",
        "slug",
        "origin computed_hash scan_verdict",
        key="slug computed_hash",
    ),
)


@body("skills.analyze", reads=_SUBJECT.reads, writes=["skill_scan_summary"])
async def analyze_skills(context: StepContext, slug: str | None = None, allow: list[str] | None = None) -> StepResult:
    """Scans one skill, or all, and moves those that fail into quarantine. `allow` excuses findings, as SLUG:RULE."""
    from .service import SkillScanner

    reports = await context.service(SkillScanner).scan(_SUBJECT.text(context, "slug", slug), allow or [])
    summary = {
        "scanned": len(reports),
        "passed": [report["slug"] for report in reports if report["status"] == "installed"],
        "quarantined": [report["slug"] for report in reports if report["status"] == "quarantined"],
        "skills": reports,
    }
    return also_writing(context, summary, skill_scan_summary=summary)
