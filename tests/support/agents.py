"""Steps for spaces, and the scripted coding agent."""

import json
import sys
import uuid
from pathlib import Path

from support.stack import ok
from support.steps import step


def space(*repos, name="room", **settings):
    return step(name, "messaging.createSpace", {"repoIds": [str(repo) for repo in repos], **settings})


class CodingAgent:
    """See acp_agent.py for the actions."""

    def __init__(self, stack, folder, *prompts, **fields):
        self.id = f"coder-{uuid.uuid4().hex[:8]}"
        self._script = folder / f"{self.id}.json"
        self._script.write_text(json.dumps(prompts))
        command = [sys.executable, "-P", str(Path(__file__).with_name("acp_agent.py")), str(self._script)]
        ok(stack.api.put(f"/agents/{self.id}", json={"command": command, **fields}))

    @property
    def prompts(self):
        file = self._script.with_suffix(".prompts")
        return [json.loads(line) for line in file.read_text().splitlines()] if file.exists() else []
