"""A model provider on loopback, which speaks OpenAI's chat completions and Anthropic's messages, streamed or not.

    with ModelServer([call("read_file", path="a.txt"), "It says hello."]) as model:
        run = stack.run(ask("look", model.agent(stack), "What is in a.txt?"))
        assert model.calls[1].tool_results == ["hello"]

The script is a list with one reply for each request, of which the last repeats; or one function from a `Call` to a
reply. A reply is text, JSON data (sent as its text), a `Say`, `call(...)`, a raw `Reply` such as `rate_limited(1)`,
or a function that gives one of those. `in_turn(...)` scripts each conversation by itself, for parallel steps.

Each call counts 100 tokens in and 20 out, which at `PRICE` is `CALL_USD`.
"""

import itertools
import json
import threading
import time
import uuid
from dataclasses import dataclass, field

from support.servers.mock_server import MockServer, Reply
from support.stack import ok
from support.steps import step

PRICE = {"inputPerMTok": 60, "outputPerMTok": 200}
CALL_USD = 0.01
CALL_TOKENS = 120

_ids = itertools.count()


@dataclass
class Say:
    text: str = ""
    tools: list = field(default_factory=list)
    """Pairs of a name and its arguments: data, or text to send as it is."""
    tokens: tuple | None = (100, 20)
    finish: str | None = None
    cut: bool = False
    """The stream ends before the answer does."""


def call(tool, /, **arguments):
    return Say(tools=[(tool, arguments)])


def refusal(status, message="No.", kind="invalid_request_error", **headers):
    return Reply({"error": {"message": message, "type": kind, "param": None, "code": kind}}, status, headers)


def rate_limited(seconds):
    return refusal(429, "Rate limit reached.", "rate_limit_exceeded", **{"Retry-After": seconds})


def in_turn(*replies):
    return lambda asked: replies[min(asked.turn, len(replies)) - 1]


def ask(name, agent_id, prompt="Go.", settings=None, **fields):
    """A step that prompts an agent, and writes the answer under the step's own name."""
    given = {"agentId": agent_id, "prompt": prompt, **(settings or {})}
    return step(name, "conversation.promptAgent", given, **{"outputKey": name, **fields})


def _text(content):
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content or ())


class Call:
    """One request to the model."""

    def __init__(self, request):
        self.at, self.headers, self.json = time.monotonic(), request.headers, request.json
        messages = self.json["messages"]
        self.turn = 1 + sum(message["role"] == "assistant" for message in messages)
        self.user_messages = [_text(message["content"]) for message in messages if message["role"] == "user"]
        self.prompt = self.user_messages[0]
        system = [_text(message["content"]) for message in messages if message["role"] in ("system", "developer")]
        self.instructions = "\n".join(system) or _text(self.json.get("system"))
        self.tools = [tool.get("function", tool)["name"] for tool in self.json.get("tools", ())]
        blocks = [
            part for message in messages if isinstance(message.get("content"), list) for part in message["content"]
        ]
        results = [one for one in messages + blocks if "tool_call_id" in one or "tool_use_id" in one]
        self.tool_results = [_text(result["content"]) for result in results]


class ModelServer(MockServer):
    def __init__(self, script=("Done.",)):
        super().__init__(self._answer)
        self.script = script
        self.calls = []
        self.base_url = f"{self.url}/v1"
        self._counting = threading.Lock()

    def agent(self, stack, agent_id=None, **fields):
        """Adds an agent that uses this server. Gives its id."""
        agent_id = agent_id or f"agent-{uuid.uuid4().hex[:8]}"
        record = {"model": "openai-chat:stand-in", "baseUrl": self.base_url, "price": PRICE, **fields}
        return ok(stack.api.put(f"/agents/{agent_id}", json=record))["id"]

    def _answer(self, request):
        if (speak := _PROTOCOLS.get(request.path)) is None:
            return refusal(404, f"Unknown request URL: {request.method} {request.path}")
        asked = Call(request)
        with self._counting:
            self.calls.append(asked)
            reply = self.script if callable(self.script) else self.script[min(len(self.calls), len(self.script)) - 1]
        while callable(reply):
            reply = reply(asked)
        if isinstance(reply, Reply):
            return reply
        if not isinstance(reply, Say):
            reply = Say(reply if isinstance(reply, str) else json.dumps(reply))
        return speak(asked.json, reply)


def _pieces(text):
    return [text[start : start + 7] for start in range(0, len(text), 7)]


def _arguments(given):
    return given if isinstance(given, str) else json.dumps(given)


def _stream(lines):
    return Reply("".join(f"{line}\n\n" for line in lines), headers={"Content-Type": "text/event-stream"})


def _chat_completion(request, say):
    about = {"id": f"chatcmpl-{next(_ids)}", "created": int(time.time()), "model": request["model"]}
    finish = say.finish or ("tool_calls" if say.tools else "stop")
    usage = say.tokens and dict(
        zip(("prompt_tokens", "completion_tokens", "total_tokens"), (*say.tokens, sum(say.tokens)), strict=True)
    )
    calls = [
        {"id": f"call_{next(_ids)}", "type": "function", "function": {"name": name, "arguments": _arguments(given)}}
        for name, given in say.tools
    ]
    if not request.get("stream"):
        message = {"role": "assistant", "content": say.text or None, **({"tool_calls": calls} if calls else {})}
        choices = [{"index": 0, "message": message, "finish_reason": finish}]
        return Reply({**about, "object": "chat.completion", "choices": choices, "usage": usage})
    deltas = [{"role": "assistant", "content": ""}, *({"content": piece} for piece in _pieces(say.text))]
    for index, one in enumerate(calls):
        deltas.append({"tool_calls": [{**one, "index": index, "function": {**one["function"], "arguments": ""}}]})
        for piece in _pieces(one["function"]["arguments"]):
            deltas.append({"tool_calls": [{"index": index, "function": {"arguments": piece}}]})
    chunks = [{"choices": [{"index": 0, "delta": delta, "finish_reason": None}]} for delta in deltas]
    if not say.cut:
        chunks.append({"choices": [{"index": 0, "delta": {}, "finish_reason": finish}]})
        if usage and request.get("stream_options", {}).get("include_usage"):
            chunks.append({"choices": [], "usage": usage})
    lines = [f"data: {json.dumps({**about, 'object': 'chat.completion.chunk', **chunk})}" for chunk in chunks]
    return _stream(lines if say.cut else [*lines, "data: [DONE]"])


def _message(request, say):
    blocks = [{"type": "text", "text": say.text}] if say.text else []
    blocks += [{"type": "tool_use", "id": f"toolu_{next(_ids)}", "name": name, "input": it} for name, it in say.tools]
    end = {"stop_reason": say.finish or ("tool_use" if say.tools else "end_turn"), "stop_sequence": None}
    usage = {"input_tokens": say.tokens[0], "output_tokens": say.tokens[1]}
    about = {"id": f"msg_{next(_ids)}", "type": "message", "role": "assistant", "model": request["model"]}
    if not request.get("stream"):
        return Reply({**about, **end, "content": blocks, "usage": usage})
    opened = {**about, "content": [], "stop_reason": None, "usage": {**usage, "output_tokens": 1}}
    events = [{"type": "message_start", "message": opened}]
    for index, block in enumerate(blocks):
        if block["type"] == "text":
            empty, deltas = {"text": ""}, [{"type": "text_delta", "text": piece} for piece in _pieces(block["text"])]
        else:
            pieces = _pieces(_arguments(block["input"]))
            empty, deltas = {"input": {}}, [{"type": "input_json_delta", "partial_json": piece} for piece in pieces]
        events.append({"type": "content_block_start", "index": index, "content_block": block | empty})
        events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        events.append({"type": "content_block_stop", "index": index})
    if not say.cut:
        events += [{"type": "message_delta", "delta": end, "usage": usage}, {"type": "message_stop"}]
    return _stream(f"event: {event['type']}\ndata: {json.dumps(event)}" for event in events)


_PROTOCOLS = {"/v1/chat/completions": _chat_completion, "/v1/messages": _message}
