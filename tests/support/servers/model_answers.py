"""The stand-in provider's answers and errors, in the form of each API."""

import itertools
import json
import time
from typing import NamedTuple

from support.servers.model_billing import arguments_text

_ids = itertools.count()
_GOOGLE_STATUSES = {
    400: "INVALID_ARGUMENT",
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    429: "RESOURCE_EXHAUSTED",
    503: "UNAVAILABLE",
    504: "DEADLINE_EXCEEDED",
}


class Answer(NamedTuple):
    whole: dict
    events: list
    ending: list
    """The last events, which a stream that is cut lacks."""


def error_body(api, refusal):
    if api == "anthropic":
        return {"type": "error", "error": {"type": refusal.kind, "message": refusal.message}}
    if api == "google":
        status = _GOOGLE_STATUSES.get(refusal.status, "INTERNAL")
        return {"error": {"code": refusal.status, "message": refusal.message, "status": status}}
    return {"error": {"message": refusal.message, "type": refusal.kind, "param": None, "code": refusal.kind}}


def _pieces(text):
    size = max(7, len(text) // 200)
    return [text[start : start + size] for start in range(0, len(text), size)]


def _data(chunks):
    return [f"data: {json.dumps(chunk)}\n\n" for chunk in chunks]


def _named(events):
    return [f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events]


def _chat(asked, say):
    about = {"id": f"chatcmpl-{next(_ids)}", "created": int(time.time()), "model": asked.model}
    finish = say.finish or ("tool_calls" if say.tools else "stop")
    billed = asked.billed
    usage = say.tokens and {
        "prompt_tokens": billed.prompt,
        "completion_tokens": billed.output,
        "total_tokens": sum(billed),
        "prompt_tokens_details": {"cached_tokens": billed.cache_read},
        "completion_tokens_details": {"reasoning_tokens": say.thinking},
    }
    calls = [
        {"id": f"call_{next(_ids)}", "type": "function", "function": {"name": name, "arguments": arguments_text(given)}}
        for name, given in say.tools
    ]
    message = {"role": "assistant", "content": say.text or None, **({"tool_calls": calls} if calls else {})}
    choices = [{"index": 0, "message": message, "finish_reason": finish}]
    deltas = [{"role": "assistant", "content": ""}, *({"content": piece} for piece in _pieces(say.text))]
    for index, one in enumerate(calls):
        deltas.append({"tool_calls": [{**one, "index": index, "function": {**one["function"], "arguments": ""}}]})
        for piece in _pieces(one["function"]["arguments"]):
            deltas.append({"tool_calls": [{"index": index, "function": {"arguments": piece}}]})
    chunk = {**about, "object": "chat.completion.chunk"}
    chunks = [{**chunk, "choices": [{"index": 0, "delta": delta, "finish_reason": None}]} for delta in deltas]
    ending = [{**chunk, "choices": [{"index": 0, "delta": {}, "finish_reason": finish}]}]
    if usage and asked.json.get("stream_options", {}).get("include_usage"):
        ending.append({**chunk, "choices": [], "usage": usage})
    whole = {**about, "object": "chat.completion", "choices": choices, "usage": usage}
    return Answer(whole, _data(chunks), [*_data(ending), "data: [DONE]\n\n"])


def _anthropic(asked, say):
    blocks = [{"type": "thinking", "thinking": "", "signature": "c2lnbmVk"}] if say.thinking else []
    blocks += [{"type": "text", "text": say.text}] if say.text else []
    blocks += [{"type": "tool_use", "id": f"toolu_{next(_ids)}", "name": name, "input": it} for name, it in say.tools]
    end = {"stop_reason": say.finish or ("tool_use" if say.tools else "end_turn"), "stop_sequence": None}
    billed = asked.billed
    usage = {
        "input_tokens": billed.input,
        "cache_creation_input_tokens": billed.cache_write,
        "cache_read_input_tokens": billed.cache_read,
        "output_tokens": billed.output,
    }
    about = {"id": f"msg_{next(_ids)}", "type": "message", "role": "assistant", "model": asked.model}
    opened = {**about, "content": [], "stop_reason": None, "usage": {**usage, "output_tokens": 1}}
    events = [{"type": "message_start", "message": opened}]
    for index, block in enumerate(blocks):
        if block["type"] == "thinking":
            empty, deltas = {"signature": ""}, [{"type": "signature_delta", "signature": block["signature"]}]
        elif block["type"] == "text":
            empty, deltas = {"text": ""}, [{"type": "text_delta", "text": piece} for piece in _pieces(block["text"])]
        else:
            pieces = _pieces(arguments_text(block["input"]))
            empty, deltas = {"input": {}}, [{"type": "input_json_delta", "partial_json": piece} for piece in pieces]
        events.append({"type": "content_block_start", "index": index, "content_block": block | empty})
        events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        events.append({"type": "content_block_stop", "index": index})
    ending = [{"type": "message_delta", "delta": end, "usage": usage}, {"type": "message_stop"}]
    return Answer({**about, **end, "content": blocks, "usage": usage}, _named(events), _named(ending))


def _responses(asked, say):
    items = []
    if say.thinking:
        items.append({"id": f"rs_{next(_ids)}", "type": "reasoning", "summary": [], "encrypted_content": "c2VhbGVk"})
    if say.text:
        content = [{"type": "output_text", "text": say.text, "annotations": []}]
        items.append({"id": f"msg_{next(_ids)}", "type": "message", "role": "assistant", "content": content})
    for name, given in say.tools:
        is_free_form = name in asked.free_form_tools
        kind, field = ("custom_tool_call", "input") if is_free_form else ("function_call", "arguments")
        ids = {"id": f"fc_{next(_ids)}", "call_id": f"call_{next(_ids)}"}
        items.append({**ids, "type": kind, "name": name, field: arguments_text(given)})
    items = [item | {"status": "completed"} for item in items]
    billed = asked.billed
    usage = say.tokens and {
        "input_tokens": billed.prompt,
        "input_tokens_details": {"cached_tokens": billed.cache_read},
        "output_tokens": billed.output,
        "output_tokens_details": {"reasoning_tokens": say.thinking},
        "total_tokens": sum(billed),
    }
    about = {"id": f"resp_{next(_ids)}", "object": "response", "created_at": int(time.time()), "model": asked.model}
    about |= {"error": None, "parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
    opened = {**about, "status": "in_progress", "incomplete_details": None, "output": [], "usage": None}
    whole = {**opened, "status": "completed", "output": items, "usage": usage}
    if say.finish:
        whole |= {"status": "incomplete", "incomplete_details": {"reason": say.finish}}
    events = [{"type": f"response.{stage}", "response": opened} for stage in ("created", "in_progress")]
    for index, item in enumerate(items):
        events += [event | {"output_index": index} for event in _item_events(item)]
    events.append({"type": f"response.{whole['status']}", "response": whole})
    lines = _named(event | {"sequence_number": number} for number, event in enumerate(events))
    return Answer(whole, lines[:-1], lines[-1:])


def _item_events(item):
    empty, inside = {}, []
    if item["type"] == "message":
        empty, part = {"content": []}, item["content"][0]
        inside = [
            {"type": "response.content_part.added", "part": part | {"text": ""}},
            *({"type": "response.output_text.delta", "delta": it, "logprobs": []} for it in _pieces(part["text"])),
            {"type": "response.output_text.done", "text": part["text"], "logprobs": []},
            {"type": "response.content_part.done", "part": part},
        ]
        inside = [event | {"content_index": 0} for event in inside]
    elif field := next((name for name in ("arguments", "input") if name in item), None):
        empty, stem = {field: ""}, f"response.{item['type']}_{field}"
        inside = [{"type": f"{stem}.delta", "delta": piece} for piece in _pieces(item[field])]
        inside.append({"type": f"{stem}.done", "name": item["name"], field: item[field]})
    return [
        {"type": "response.output_item.added", "item": item | empty | {"status": "in_progress"}},
        *(event | {"item_id": item["id"]} for event in inside),
        {"type": "response.output_item.done", "item": item},
    ]


def _google(asked, say):
    billed = asked.billed
    early = {"promptTokenCount": billed.prompt, "totalTokenCount": billed.prompt}
    usage = {**early, "candidatesTokenCount": billed.output - say.thinking, "totalTokenCount": sum(billed)}
    rare = {"thoughtsTokenCount": say.thinking, "cachedContentTokenCount": billed.cache_read}
    usage |= {name: count for name, count in rare.items() if count}
    about = {"modelVersion": asked.model, "responseId": f"answer-{next(_ids)}"}

    def chunk(parts, counts, **end):
        candidate = {"content": {"role": "model", "parts": parts}, "index": 0, **end}
        return {"candidates": [candidate], **({"usageMetadata": counts} if say.tokens else {}), **about}

    calls = [{"functionCall": {"name": name, "args": given}} for name, given in say.tools]
    end = {"finishReason": say.finish or "STOP"}
    chunks = [chunk([{"text": piece}], early) for piece in _pieces(say.text)]
    chunks += [chunk([one], early) for one in calls]
    whole = chunk([{"text": say.text}] * bool(say.text) + calls, usage, **end)
    return Answer(whole, _data(chunks), _data([chunk([{"text": ""}], usage, **end)]))


ANSWERS = {"chat": _chat, "responses": _responses, "anthropic": _anthropic, "google": _google}
