"""Steps for spaces, and the scripted coding agent."""

import json
import sys
import uuid
from pathlib import Path

import psutil

from support.servers.model_server import Say, ask
from support.stack import ok
from support.steps import step


def space(*repos, name="room", **settings):
    return step(name, "messaging.createSpace", {"repoIds": [str(repo) for repo in repos], **settings})


def results_of(stack, model, tools, *steps, agent=None, settings=None):
    """Has a model make these calls after these steps. Gives the run, and what the model was told."""
    model.script, model.calls[:] = [Say(tools=tools), "Done."], []
    run = stack.run(*steps, ask("work", model.agent(stack, **(agent or {})), settings=settings))
    return run, model.calls[1].tool_results


class CodingAgent:
    """See acp_agent.py for the actions."""

    def __init__(self, stack, folder, *prompts, **fields):
        self.id = f"coder-{uuid.uuid4().hex[:8]}"
        (folder / self.id).mkdir()
        self._script = folder / self.id / "script.json"
        self._script.write_text(json.dumps(prompts))
        command = [sys.executable, "-P", str(Path(__file__).with_name("acp_agent.py")), str(self._script)]
        ok(
            stack.api.put(
                f"/agents/{self.id}", json={"command": command, "writablePaths": [str(self._script.parent)], **fields}
            )
        )

    def forget(self):
        self._script.with_suffix(".forget").touch()

    @property
    def is_running(self):
        return any(str(self._script) in (one.info["cmdline"] or ()) for one in psutil.process_iter(["cmdline"]))

    @property
    def prompts(self):
        file = self._script.with_suffix(".prompts")
        return [json.loads(line) for line in file.read_text().splitlines()] if file.exists() else []
