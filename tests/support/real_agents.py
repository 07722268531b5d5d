"""The four real coding agents, each with a scripted model that calls its tools by their own names."""

import json
import uuid

from support.servers.model_server import ModelServer, Say, ask, call
from support.stack import ok

PRICES = {"inputPerMTok": 3, "outputPerMTok": 15, "cacheReadPerMTok": 0.3, "cacheWritePerMTok": 3.75}
KEY_SECRET, REAL_KEY = "PROVIDER_KEY", "the-real-key-5d41402abc4b2a76"


class RealAgent(ModelServer):
    """Each reply of `says` is used once, and the last one repeats."""

    preset = model = None

    def __init__(self, stack):
        super().__init__(honest=True)
        self.stack = stack

    def add(self, **fields):
        """Gives the id of a new record. It may reach no host, so a try at one shows in its log."""
        record = {"preset": self.preset, "model": self.model, "price": PRICES, "allowHosts": []}
        record |= {"baseUrl": self.base_url, "apiKeySecret": KEY_SECRET, **fields}
        return ok(self.stack.api.put(f"/agents/{self.preset}-{uuid.uuid4().hex[:8]}", json=record))["id"]

    def step(self, name="work", prompt="Go.", settings=None, **fields):
        return ask(name, self.add(**fields), prompt, settings)

    def says(self, *replies):
        self.script, self.calls[:] = replies, []

    def told(self, number):
        """The result of the tool call that was that reply."""
        return self.calls[number + 1].tool_results[-1]

    @property
    def billed_usd(self):
        return self.billed.usd(*PRICES.values())


class ClaudeCode(RealAgent):
    preset, model = "claude-code", "anthropic:claude-sonnet-5-5"
    shell, web_tools = "Bash", {"WebSearch", "WebFetch"}

    def read(self, path):
        return call("Read", file_path=path)

    def search(self, text):
        return call("Grep", pattern=text)

    def create(self, path, text):
        return call("Write", file_path=path, content=text)

    def edit(self, path, old, new):
        return call("Edit", file_path=path, old_string=old, new_string=new)

    def run(self, command):
        return call("Bash", command=command, description="Runs it")

    def mcp(self, server, tool, **arguments):
        return call(f"mcp__{server}__{tool}", **arguments)


class Codex(RealAgent):
    """Its newer models reach every tool from a line of JavaScript."""

    preset, model = "codex", "openai:gpt-6.3-astra"
    shell, web_tools = None, {"web_search"}

    def _use(self, tool, given):
        return Say(tools=[("exec", f"text(await tools.{tool}({json.dumps(given)}))")])

    def read(self, path):
        return self.run(f"cat {path}")

    def search(self, text):
        return self.run(f"rg -l '{text}'")

    def create(self, path, text):
        added = "".join(f"+{line}\n" for line in text.splitlines())
        return self._use("apply_patch", f"*** Begin Patch\n*** Add File: {path}\n{added}*** End Patch")

    def edit(self, path, old, new):
        return self._use("apply_patch", f"*** Begin Patch\n*** Update File: {path}\n@@\n-{old}\n+{new}\n*** End Patch")

    def run(self, command):
        return self._use("exec_command", {"cmd": command, "yield_time_ms": 30_000})

    def mcp(self, server, tool, **arguments):
        return self._use(f"mcp__{server}__{tool}", arguments)


class Gemini(RealAgent):
    preset, model = "gemini", "google:gemini-2.5-pro"
    shell, web_tools = "run_shell_command", {"google_web_search", "web_fetch"}

    def read(self, path):
        return call("read_file", file_path=path)

    def search(self, text):
        return call("grep_search", pattern=text)

    def create(self, path, text):
        return call("write_file", file_path=path, content=text)

    def edit(self, path, old, new):
        return call("replace", file_path=path, old_string=old, new_string=new, instruction="Change it")

    def run(self, command):
        return call("run_shell_command", command=command, description="Runs it")

    def mcp(self, server, tool, **arguments):
        return call(f"mcp_{server}_{tool}", **arguments)


class OpenCode(RealAgent):
    preset, model = "opencode", "openai-chat:stand-in"
    shell, web_tools = "bash", {"webfetch"}

    def read(self, path):
        return call("read", filePath=path)

    def search(self, text):
        return call("grep", pattern=text)

    def create(self, path, text):
        return call("write", filePath=path, content=text)

    def edit(self, path, old, new):
        return call("edit", filePath=path, oldString=old, newString=new)

    def run(self, command):
        return call("bash", command=command, description="Runs it")

    def mcp(self, server, tool, **arguments):
        return call(f"{server}_{tool}", **arguments)


REAL_AGENTS = [ClaudeCode, Codex, Gemini, OpenCode]
