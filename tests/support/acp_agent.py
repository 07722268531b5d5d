"""A coding agent that speaks the Agent Client Protocol. Its argument is a JSON file: a list of actions for each prompt.

It notes each prompt in FILE.prompts, and loads no session while there is a FILE.forget.
An action that gives a result adds it to the answer, which is JSON.
"""

import asyncio
import json
import os
import sys
import urllib.request
from pathlib import Path

from acp import PROTOCOL_VERSION, RequestError, run_agent, schema

SCRIPT = Path(sys.argv[1])
PROMPTS = SCRIPT.with_suffix(".prompts")
OPTIONS = [schema.PermissionOption(option_id=kind, name=kind, kind=kind) for kind in ("allow_once", "reject_once")]


class Scripted:
    prompts, usage = 0, None

    def on_connect(self, client):
        self.client = client

    async def initialize(self, **_):
        able = schema.AgentCapabilities(load_session=True, mcp_capabilities=schema.McpCapabilities(http=True))
        return schema.InitializeResponse(protocol_version=PROTOCOL_VERSION, agent_capabilities=able)

    async def new_session(self, cwd, mcp_servers, **_):
        self.folder, self.loaded, self.servers = Path(cwd), False, mcp_servers
        return schema.NewSessionResponse(session_id="one")

    async def load_session(self, cwd, **_):
        if SCRIPT.with_suffix(".forget").exists():
            raise RequestError.resource_not_found("one")
        self.folder, self.loaded = Path(cwd), True
        return schema.LoadSessionResponse()

    async def prompt(self, session_id, prompt, **_):
        with PROMPTS.open("a") as file:
            print(json.dumps({"text": prompt[0].text, "loaded": self.loaded}), file=file)
        actions = json.loads(SCRIPT.read_text())[len(PROMPTS.read_text().splitlines()) - 1]
        results = []
        for name, *arguments in actions:
            try:
                result = await getattr(self, f"do_{name}")(*arguments)
            except RequestError:
                result = "refused"
            results += [] if result is None else [result]
        if results:
            await self.do_say(json.dumps(results))
        if self.usage:
            return {"stopReason": "end_turn", "usage": self.usage}
        self.prompts += 1
        usage = schema.CumulativeUsage(total_tokens=120 * self.prompts, output_tokens=20 * self.prompts)
        await self.tell(schema.UsageUpdate(used=1, size=100, cumulative_usage=usage))
        return schema.PromptResponse(stop_reason="end_turn")

    async def tell(self, update):
        await self.client.session_update(session_id="one", update=update)

    async def do_say(self, text):
        await self.tell(schema.AgentMessageChunk(content=schema.TextContentBlock(type="text", text=text)))

    async def do_borrow(self, path):
        """Asks the client to read it."""
        return (await self.client.read_text_file(session_id="one", path=str(self.folder / path))).content

    async def do_write(self, path, content):
        (self.folder / path).write_text(content)
        return "written"

    async def do_update(self, update):
        await self.client._conn.send_notification("session/update", {"sessionId": "one", "update": update})

    async def do_usage(self, usage):
        """For the answer to this prompt, in place of the running totals."""
        self.usage = usage

    async def do_call_model(self):
        url, key, model = (os.environ[f"OPENAI_{name}"] for name in ("BASE_URL", "API_KEY", "MODEL"))
        body = json.dumps({"model": model, "messages": [{"role": "user", "content": "Hi"}]}).encode()
        request = urllib.request.Request(f"{url}/chat/completions", body, {"Authorization": f"Bearer {key}"})
        with urllib.request.urlopen(request) as response:
            return json.load(response)["choices"][0]["message"]["content"]

    async def do_mcp(self, tool):
        [server] = self.servers
        body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": tool}}).encode()
        with urllib.request.urlopen(server.url, body) as response:
            return [server.headers, json.load(response)["result"]["isError"]]

    async def do_open(self, path, mode):
        """By itself, without asking."""
        try:
            (self.folder / path).open(mode).close()
        except OSError:
            return False
        return True

    async def do_ask(self, kind, path):
        places = [schema.ToolCallLocation(path=str(self.folder / path))]
        call = schema.ToolCallUpdate(tool_call_id=f"{kind} {path}", title=kind, kind=kind, locations=places)
        return (
            await self.client.request_permission(session_id="one", tool_call=call, options=OPTIONS)
        ).outcome.option_id

    async def do_tool(self, kind, title, status):
        await self.tell(schema.ToolCallStart(tool_call_id=title, title=title, kind=kind, status=status))

    async def do_cost(self, total):
        await self.tell(schema.UsageUpdate(used=1, size=100, cost=schema.Cost(amount=total, currency="USD")))

    async def do_environment(self):
        return dict(os.environ)

    async def do_hang(self):
        await asyncio.Event().wait()

    async def do_crash(self):
        print("out of cheese", file=sys.stderr, flush=True)
        os._exit(3)


if __name__ == "__main__":
    asyncio.run(run_agent(Scripted(), use_unstable_protocol=True))
