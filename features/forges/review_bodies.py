"""Bodies that end a review: by posting it, or by rating it and leaving the posting to a person."""

from dataclasses import replace
from datetime import UTC, datetime

from ...bodies.subjects import also_writing
from ...engine.bodies import body
from ...engine.context import StepContext, StepResult
from ...engine.errors import StepError
from ...engine.jsondata import as_text
from .bodies import client_of
from .github.site import TOKEN_SECRET
from .github.subjects import NUMBER_KEY, REPO_KEY, pull_of
from .github.verdicts import Finding, review_level, verdict_of
from .models import GitHub

_FINDINGS_KEY, _VERDICT_KEY = "consolidated_findings", "review_verdict"
_READS = [REPO_KEY, NUMBER_KEY, _FINDINGS_KEY, "head_sha"]


@body("prReview.comment", reads=_READS, writes=["comment_review_id", "commented_at"], secrets=[TOKEN_SECRET])
async def comment(context: StepContext, stop: bool = True) -> StepResult:
    """Posts `consolidated_findings` as a review that only comments, once. Then nothing new starts in the run."""
    from .github.comments import post_review

    repository, number = await pull_of(context)
    text, key = context.service(GitHub).masked(_consolidated(context)), context.idempotency_key
    posted = await post_review(client_of(repository), number, text, key, context.read("head_sha"))
    writes = {"comment_review_id": posted["id"], "commented_at": datetime.now(UTC).isoformat(timespec="seconds")}
    return replace(also_writing(context, posted, **writes), stop=stop)


@body(
    "prReview.finalize",
    reads=[*_READS, "review_space_id", "review_level", "pr_diff_whole"],
    writes=[_VERDICT_KEY, "review_text", "review_next"],
    secrets=[TOKEN_SECRET],
)
async def finalize(context: StepContext, findings: list[Finding] | None = None, publish: bool = True) -> StepResult:
    """Rates a review, and posts nothing. With `publish`, a run of its own asks a person whether to post it."""
    github, sha = context.service(GitHub), context.read("head_sha")
    repository, number = await pull_of(context)
    verdict = verdict_of(_consolidated(context), findings, sha, context.read("pr_diff_whole", True))
    verdict["body"] = github.masked(verdict["body"])
    level = review_level(context.read("review_level"))
    verdict |= {"level": level, "headSha": sha, "spaceId": context.read("review_space_id"), "publishRunId": None}
    writes = {_VERDICT_KEY: verdict, "review_text": verdict["body"]}
    if publish:
        review = {REPO_KEY: repository.full_name, NUMBER_KEY: number, "head_sha": sha, _FINDINGS_KEY: verdict["body"]}
        verdict["publishRunId"] = run_id = await github.ask_to_publish(review)
        writes["review_next"] = f"Nothing has been posted. To post it: stepwell approve {run_id}"
    return also_writing(context, verdict, **writes)


def _consolidated(context: StepContext) -> str:
    if not (found := context.read(_FINDINGS_KEY)):
        raise StepError(f"there is no review: an earlier step must write `{_FINDINGS_KEY}`", retry=False)
    return as_text(found)
