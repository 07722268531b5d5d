"""The port of GitHub steps."""

from ...activities.github.ports import GitHub
from ..github.steps import GitHubOf

PORTS = {GitHub: GitHubOf}
