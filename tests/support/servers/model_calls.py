"""What a request to the stand-in provider says, whichever API it came by."""

import json
import re
import time

from support.servers.model_billing import Billed

_PATHS = {
    "chat": r"/v1/chat/completions",
    "responses": r"/v1/responses",
    "anthropic": r"/v1/messages",
    "google": r"/v1(beta|alpha)?/models/[^/:]+:(generateContent|streamGenerateContent)",
}


def api_at(path):
    return next((api for api, pattern in _PATHS.items() if re.fullmatch(pattern, path)), None)


class Call:
    """One request to the model. `api` is chat, responses, anthropic or google, and `turn` counts from 1."""

    def __init__(self, api, request):
        self.api, self.at, self.headers, self.json = api, time.monotonic(), request.headers, request.json
        self.model, self.streamed = self.json.get("model"), bool(self.json.get("stream"))
        self.billed = Billed()
        bearer = self.headers.get("Authorization", "").removeprefix("Bearer ")
        self.key = self.headers.get("x-api-key") or self.headers.get("x-goog-api-key") or bearer
        if api == "google":
            self.model, method = request.path.rpartition("/")[2].split(":")
            self.streamed = method == "streamGenerateContent"
            self._read_contents()
        elif api == "responses":
            self._read_input()
        else:
            self._read_messages()
        self.prompt = self.user_messages[0] if self.user_messages else ""

    def _read_messages(self):
        messages = self.json["messages"]
        self.output_limit = self.json.get("max_completion_tokens") or self.json.get("max_tokens")
        self.turn = 1 + sum(message["role"] == "assistant" for message in messages)
        self.user_messages = _said_by(messages, "user")
        system = [_text(self.json.get("system")), *_said_by(messages, "system", "developer")]
        self.instructions = "\n".join(filter(None, system))
        self.tools = [tool.get("function", tool).get("name") for tool in self.json.get("tools", ())]
        blocks = [
            part for message in messages if isinstance(message.get("content"), list) for part in message["content"]
        ]
        results = [one for one in messages + blocks if "tool_call_id" in one or "tool_use_id" in one]
        self.tool_results = [_text(result.get("content")) for result in results]

    def _read_input(self):
        items = self.json["input"]
        items = [{"role": "user", "content": items}] if isinstance(items, str) else items
        self.output_limit = self.json.get("max_output_tokens")
        # One answer of the model is several items in a row.
        own = [
            item.get("role") == "assistant" or item.get("type", "").endswith(("_call", "reasoning")) for item in items
        ]
        self.turn = 1 + sum(now and not before for before, now in zip([False, *own], own, strict=False))
        self.user_messages = _said_by(items, "user")
        system = [self.json.get("instructions"), *_said_by(items, "system", "developer")]
        self.instructions = "\n".join(filter(None, system))
        listed = [tool for holder in (self.json, *items) for tool in holder.get("tools", ())]
        tools = [tool for one in listed for tool in one.get("tools", [one])]
        self.tools = [tool.get("name", tool["type"]) for tool in tools]
        self.free_form_tools = {tool["name"] for tool in tools if tool["type"] == "custom"}
        self.tool_results = [_text(item["output"]) for item in items if item.get("type", "").endswith("_call_output")]

    def _read_contents(self):
        contents = self.json["contents"]
        self.output_limit = self.json.get("generationConfig", {}).get("maxOutputTokens")
        self.turn = 1 + sum(content.get("role") == "model" for content in contents)
        self.user_messages = [_text(content["parts"]) for content in contents if content.get("role") != "model"]
        self.instructions = _text(self.json.get("systemInstruction", {}).get("parts"))
        self.tools = []
        for tool in self.json.get("tools", ()):
            self.tools += [declared["name"] for declared in tool.get("functionDeclarations", ())]
            self.tools += [name for name in tool if name != "functionDeclarations"]
        parts = [part for content in contents for part in content["parts"]]
        responses = [part["functionResponse"]["response"] for part in parts if "functionResponse" in part]
        self.tool_results = [_only_value(response) for response in responses]


def _text(content):
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content or ())


def _said_by(messages, *roles):
    return [_text(message.get("content")) for message in messages if message.get("role") in roles]


def _only_value(response):
    """Google takes a tool's result as an object, so clients put text under a name of their choice."""
    values = list(response.values())
    return values[0] if len(values) == 1 and isinstance(values[0], str) else json.dumps(response)
