"""A model provider on loopback. It speaks OpenAI's chat completions and responses, Anthropic's messages and Google's
generateContent, streamed or not.

    with ModelServer([call("read_file", path="a.txt"), "It says hello."]) as model:
        run = stack.run(ask("look", model.agent(stack), "What is in a.txt?"))
        assert model.calls[1].tool_results == ["hello"]

The script is a list with one reply for each request, of which the last repeats; or one function from a `Call` to a
reply. A reply is text, JSON data (sent as its text), a `Say`, `call(...)`, `refusal(...)`, a raw `Reply`, or a function
that gives one of those. `in_turn(...)` scripts each conversation by itself, for parallel steps.

Each call counts 100 tokens in and 20 out, which at `PRICE` is `CALL_USD`. With `honest=True` it counts, cuts short and
caches as a provider does: see model_billing.py. Either way `Call.billed` is what the provider would charge for.
"""

import json
import threading
import time
import uuid
from dataclasses import dataclass, field

from support.servers.mock_server import HANG_UP, MockServer, Reply
from support.servers.model_answers import ANSWERS, error_body
from support.servers.model_billing import Billed, Meter, tokens_in
from support.servers.model_calls import Call, api_at
from support.stack import ok
from support.steps import step

PRICE = {"inputPerMTok": 60, "outputPerMTok": 200}
CALL_USD = 0.01
CALL_TOKENS = 120


@dataclass
class Say:
    text: str = ""
    tools: list = field(default_factory=list)
    """Pairs of a name and its arguments: data, or text to send as it is."""
    tokens: tuple | None = (100, 20)
    """In and out, unless the server is honest. With None, the answer says nothing of its usage."""
    thinking: int = 0
    """Tokens of output that come before the text, and are billed but not shown."""
    finish: str | None = None
    cut: bool = False
    """The stream ends before the answer does. All of the answer is billed."""
    hang_up: bool = False
    """As `cut`, but the connection breaks."""
    pause: float = 0
    """Seconds before each event of the stream."""
    hold: threading.Event | None = None
    """The answer stalls until this is set, or the server closes."""
    hold_after: int = 2
    """How many events of a stream come before the stall."""


@dataclass
class Refusal:
    status: int
    message: str
    kind: str
    headers: dict


def call(tool, /, **arguments):
    return Say(tools=[(tool, arguments)])


def refusal(status, message="No.", kind="invalid_request_error", **headers):
    """An error, in the form of the API that was called. Nothing is billed."""
    return Refusal(status, message, kind, headers)


def rate_limited(seconds):
    return refusal(429, "Rate limit reached.", "rate_limit_exceeded", **{"Retry-After": seconds})


def in_turn(*replies):
    return lambda asked: replies[min(asked.turn, len(replies)) - 1]


def ask(name, agent_id, prompt="Go.", settings=None, **fields):
    """A step that prompts an agent, and writes the answer under the step's own name."""
    given = {"agentId": agent_id, "prompt": prompt, **(settings or {})}
    return step(name, "conversation.promptAgent", given, **{"outputKey": name, **fields})


class ModelServer(MockServer):
    def __init__(self, script=("Done.",), *, honest=False):
        super().__init__(self._answer)
        self.script = script
        self.calls = []
        self.base_url = f"{self.url}/v1"
        self._meter = Meter() if honest else None
        self._counting = threading.Lock()
        self._closed = False

    def __exit__(self, *_):
        self._closed = True
        super().__exit__()

    def agent(self, stack, agent_id=None, **fields):
        """Adds an agent that uses this server. Gives its id."""
        agent_id = agent_id or f"agent-{uuid.uuid4().hex[:8]}"
        record = {"model": "openai-chat:stand-in", "baseUrl": self.base_url, "price": PRICE, **fields}
        return ok(stack.api.put(f"/agents/{agent_id}", json=record))["id"]

    @property
    def billed(self):
        """Of all calls together."""
        return Billed(*map(sum, zip(*(asked.billed for asked in self.calls), strict=True)))

    def _answer(self, request):
        if request.path.endswith(("/messages/count_tokens", ":countTokens")):
            return Reply({"totalTokens" if ":" in request.path else "input_tokens": tokens_in(request.body)})
        if (api := api_at(request.path)) is None:
            unknown = f"Unknown request URL: {request.method} {request.path}"
            return Reply(error_body("chat", refusal(404, unknown)), 404)
        asked = Call(api, request)
        with self._counting:
            self.calls.append(asked)
            reply = self.script if callable(self.script) else self.script[min(len(self.calls), len(self.script)) - 1]
        while callable(reply):
            reply = reply(asked)
        if self._meter and (fault := self._meter.fault_in(asked)):
            reply = refusal(400, fault)
        if isinstance(reply, Refusal):
            return Reply(error_body(api, reply), reply.status, reply.headers)
        if isinstance(reply, Reply):
            return reply
        return self._speak(asked, reply if isinstance(reply, Say) else Say(_as_text(reply)))

    def _speak(self, asked, say):
        if self._meter:
            say, asked.billed = self._meter.bill(asked, say)
        elif say.tokens:
            asked.billed = Billed(say.tokens[0], say.tokens[1] + say.thinking)
        answer = ANSWERS[asked.api](asked, say)
        if not asked.streamed:
            self._wait_for(say.hold)
            return HANG_UP if say.hang_up else Reply(answer.whole)
        events = answer.events if say.cut or say.hang_up else answer.events + answer.ending
        body = self._one_by_one(events, say) if say.pause or say.hold or say.hang_up else "".join(events)
        return Reply(body, headers={"Content-Type": "text/event-stream"})

    def _one_by_one(self, events, say):
        for number, event in enumerate(events):
            if number == min(say.hold_after, len(events) - 1):
                self._wait_for(say.hold)
            time.sleep(say.pause)
            yield event
        if say.hang_up:
            yield HANG_UP

    def _wait_for(self, release):
        while release and not release.wait(0.05) and not self._closed:
            pass


def _as_text(reply):
    return reply if isinstance(reply, str) else json.dumps(reply)
