"""Which repository and pull request a step is about: its own settings say, or else the state and the input."""

import re

from ....engine.context import StepContext
from ....engine.errors import StepError
from ....engine.jsondata import Json, as_text
from ..models import GitHub
from .site import Repository

REPO_KEY, NUMBER_KEY = "repo_full_name", "pr_number"
PULL_KEYS = (
    *("pr_external_id", "pr_title", "pr_url", "pr_text", "pr_diff_whole", "head_sha", "base_ref"),
    *("review_level", "review_level_reporting_brief"),
)
"""What a pull request's space writes."""


async def repository_of(context: StepContext, given: str | None = None) -> Repository:
    if not (name := as_text(_setting(context, "repo", given, REPO_KEY) or "").strip()):
        raise StepError(f"no repository is named: give the run `{REPO_KEY}`", retry=False)
    return await context.service(GitHub).repository(name)


async def pull_of(context: StepContext, repo: str | None = None, number: Json = None) -> tuple[Repository, int]:
    found = as_text(_setting(context, "number", number, NUMBER_KEY))
    if not (digits := re.fullmatch(r"\s*#?([1-9][0-9]{0,11})(?:\.0)?\s*", found)):
        raise StepError(f"`{NUMBER_KEY}` must be the number of a pull request", retry=False)
    return await repository_of(context, repo), int(digits[1])


def _setting(context: StepContext, name: str, given: Json, key: str) -> Json:
    """A setting that rendered to nothing does not fall back, which would act on another pull request."""
    return given if name in context.step.settings else context.read(key)
