"""The port of GitHub steps."""

from .models import GitHub
from .steps import GitHubOf

PORTS = {GitHub: GitHubOf}
