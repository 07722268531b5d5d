"""How the honest stand-in provider counts a call: four characters are a token, the output ends at the request's limit,
and the start of a prompt is cached by each provider's documented rules. Nothing in the cache expires.
"""

import hashlib
import itertools
import json
import threading
from dataclasses import replace
from typing import NamedTuple

_LOOK_BACK = 20
_STEP = 128
"""A shared prefix counts in steps of this many tokens."""
_MOST_BREAKPOINTS = 4
AT_THE_LIMIT = {"chat": "length", "responses": "max_output_tokens", "anthropic": "max_tokens", "google": "MAX_TOKENS"}


class Billed(NamedTuple):
    """Tokens. No token is in two of the four: `input` is what was neither read from the cache nor written to it."""

    input: int = 0
    output: int = 0
    """Thinking included."""
    cache_read: int = 0
    cache_write: int = 0

    @property
    def prompt(self):
        return self.input + self.cache_read + self.cache_write

    def usd(self, input, output, cache_read=None, cache_write=None):
        """At these prices for a million tokens. The cache costs what input does, unless it has prices."""
        prices = (input, output, *(input if price is None else price for price in (cache_read, cache_write)))
        return sum(tokens * price for tokens, price in zip(self, prices, strict=True)) / 1e6


def tokens_in(text):
    return -(-len(text) // 4)


def arguments_text(given):
    return given if isinstance(given, str) else json.dumps(given)


class Meter:
    def __init__(self):
        self._lock = threading.Lock()
        self._cached = set()

    def fault_in(self, asked):
        """Why the provider would refuse the request, if it would."""
        if asked.api == "anthropic":
            if not asked.output_limit:
                return "max_tokens: Field required"
            if (found := len(_breakpoints(asked.json))) > _MOST_BREAKPOINTS:
                return f"A maximum of {_MOST_BREAKPOINTS} blocks with cache_control may be provided. Found {found}."
            if asked.json.get("thinking", {}).get("budget_tokens", 0) >= asked.output_limit:
                return "`max_tokens` must be greater than `thinking.budget_tokens`."
        if asked.api == "responses" and (asked.output_limit or 16) < 16:
            return "Invalid 'max_output_tokens': integer below minimum value. Expected a value >= 16."
        return None

    def bill(self, asked, say):
        """Gives what fits of the answer, and what the call is billed."""
        say = _within(say, asked.output_limit, AT_THE_LIMIT[asked.api])
        with self._lock:
            whole, read, written = (self._at_breakpoints if asked.api == "anthropic" else self._by_prefix)(asked)
        return say, Billed(whole - read - written, _output(say), read, written)

    def _at_breakpoints(self, asked):
        """A prompt is stored up to each breakpoint, and looked for there and at the blocks just before."""
        texts = [_compact([role, _unmarked(block)]) for role, block in _blocks(asked.json)]
        sizes = list(itertools.accumulate(map(tokens_in, texts)))
        names = _names_of_prefixes(asked.model, texts)
        marks = [at for at in _breakpoints(asked.json) if sizes[at] >= _least_cached(asked.model)]
        near = {at for mark in marks for at in range(max(0, mark - _LOOK_BACK + 1), mark + 1)}
        read = max((sizes[at] for at in near if names[at] in self._cached), default=0)
        self._cached.update(names[at] for at in marks)
        return sizes[-1], read, (sizes[marks[-1]] - read if marks else 0)

    def _by_prefix(self, asked):
        parts = ("tools", "instructions", "systemInstruction", "messages", "input", "contents")
        prompt = "".join(_compact(asked.json[part]) for part in parts if part in asked.json)
        runs = [prompt[end - 4 * _STEP : end] for end in range(4 * _STEP, len(prompt) + 1, 4 * _STEP)]
        names = _names_of_prefixes(asked.model, runs)
        shared = _STEP * sum(name in self._cached for name in names)
        self._cached.update(names)
        return tokens_in(prompt), (shared if shared >= _least_cached(asked.model) else 0), 0


def _least_cached(model):
    if any(name in model for name in ("haiku-4", "opus-4-5", "opus-4-6", "-pro")):
        return 4096
    return 2048 if "haiku" in model else 1024


def _output(say):
    return say.thinking + tokens_in(say.text) + sum(tokens_in(name + arguments_text(it)) for name, it in say.tools)


def _within(say, limit, reason):
    if limit is None or _output(say) <= limit:
        return say
    text = say.text[: 4 * max(0, limit - say.thinking)]
    # A tool call that does not fit is left out, and what was written of it is billed as thinking is.
    return replace(say, text=text, tools=[], thinking=limit - tokens_in(text), finish=reason)


def _blocks(request):
    """Of a request to Anthropic, in the order in which they are cached."""
    parts = [("tools", request.get("tools")), ("system", request.get("system"))]
    parts += [(message["role"], message["content"]) for message in request["messages"]]
    return [
        (role, block)
        for role, content in parts
        for block in ([{"type": "text", "text": content}] if isinstance(content, str) else content or ())
    ]


def _breakpoints(request):
    blocks = _blocks(request)
    marked = {at for at, (_, block) in enumerate(blocks) if block.get("cache_control")}
    return sorted(marked | ({len(blocks) - 1} if request.get("cache_control") else set()))


def _unmarked(block):
    return {name: value for name, value in block.items() if name != "cache_control"}


def _compact(data):
    return json.dumps(data, separators=(",", ":"), sort_keys=True, ensure_ascii=False)


def _names_of_prefixes(model, texts):
    return list(itertools.accumulate(texts, _digest, initial=model))[1:]


def _digest(before, text):
    return hashlib.sha256((before + text).encode(errors="replace")).hexdigest()
