"""A coding agent's tool calls, put together from its updates and shown in the transcript as they happen."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from ....activities.excerpts import head
from ....engine.jsondata import Json, as_text
from ..assignment import Transcript

_ENDINGS = ("completed", "failed")


def dig(data: Json, *names: str) -> Json:
    """What is under these names in a message of another program, or None."""
    for name in names:
        data = data.get(name) if isinstance(data, dict) else None
    return data


def _brings_output(update: dict[str, Json]) -> bool:
    """The content that a call begins with describes it."""
    return "content" in update and update.get("sessionUpdate") == "tool_call_update"


@dataclass
class ToolCall:
    id: str
    fields: dict[str, Json] = field(default_factory=dict)
    """As the protocol names them. An update has only those that have changed."""
    diffs: list[dict[str, Json]] = field(default_factory=list)
    label: str | None = None
    """What the transcript calls it, once it is there."""
    printed: str = ""
    is_streamed: bool = False
    has_ended: bool = False
    was_refused: bool = False

    @property
    def kind(self) -> str:
        return str(self.fields.get("kind", "other"))

    @property
    def title(self) -> str:
        return str(self.fields.get("title") or "a tool")

    @property
    def status(self) -> str:
        return str(self.fields.get("status", "pending"))

    @property
    def command(self) -> str | None:
        command = dig(self.fields, "rawInput", "command") if self.kind == "execute" else None
        return " ".join(map(str, command)) if isinstance(command, list) else command and str(command)

    def content(self, kind: str) -> Iterator[dict[str, Json]]:
        return (part for part in self.fields.get("content") or () if dig(part, "type") == kind)

    @property
    def result(self) -> str:
        """All of its output so far."""
        if said := "\n".join(dig(part, "content", "text") or "" for part in self.content("content")):
            return said
        raw = self.fields.get("rawOutput")
        return next((one for one in (raw, dig(raw, "output")) if isinstance(one, str)), "")


class ToolCalls:
    def __init__(self, transcript: Transcript, folder: Path) -> None:
        self._transcript, self._folder = transcript, folder
        self.seen: dict[str, ToolCall] = {}
        self._last_shown: ToolCall | None = None

    def take(self, update: dict[str, Json], *, is_asking: bool = False) -> ToolCall:
        call = self.seen.setdefault(call_id := str(update["toolCallId"]), ToolCall(call_id))
        if call.has_ended:
            return call
        call.fields |= {name: value for name, value in update.items() if value is not None}
        if dig(update, "_meta", "is_mcp_tool_call"):
            # Codex gives it the kind of a command.
            call.fields["kind"] = "other"
        call.diffs = list(call.content("diff")) or call.diffs
        streamed = dig(update, "_meta", "terminal_output_delta", "data")
        if call.label is None and (is_asking or streamed or self._is_known(call)):
            self._announce(call)
        if streamed:
            call.is_streamed = True
            self._print(call, str(streamed))
        elif (
            call.kind == "execute" and call.status == "in_progress" and _brings_output(update) and not call.is_streamed
        ):
            whole = call.result
            # Until it ends, an agent may show only the last part of a long output.
            self._print(call, whole[len(call.printed) :] if whole.startswith(call.printed) else "")
        if call.status in _ENDINGS:
            self._end(call)
        return call

    def _is_known(self, call: ToolCall) -> bool:
        """Some agents announce a call while the model is still writing its arguments."""
        if call.status != "pending" or call.command:
            return True
        return call.kind != "execute" and bool(call.fields.get("rawInput"))

    def _announce(self, call: ToolCall) -> None:
        if call.kind == "execute":
            call.label = call.command or call.title
            self._transcript.command(call.label)
        else:
            places = [self._short(dig(place, "path")) for place in call.fields.get("locations") or ()]
            is_bare = " " not in call.title and call.title not in places
            arguments = call.fields.get("rawInput")
            about = " ".join(places) if places and call.kind != "search" else as_text(arguments) if arguments else ""
            call.label = f"{call.title} {about}".strip() if is_bare else call.title.replace(f"{self._folder}/", "")
            if call.title in places or not call.title[0].isalpha():
                call.label = f"{call.kind} {call.label}"
            self._transcript.excerpt("Tool", call.label)
        self._last_shown = call

    def _print(self, call: ToolCall, text: str) -> None:
        if not text:
            return
        if self._last_shown is not call:
            self._transcript.note(f"From {head(call.label or '', 200)}:")
            self._last_shown = call
        self._transcript.output(text)
        call.printed = text if call.is_streamed else call.printed + text

    def _end(self, call: ToolCall) -> None:
        has_failed = call.status == "failed"
        if not call.is_streamed and not call.was_refused and (call.kind == "execute" or has_failed):
            self._print(call, call.result.removeprefix(call.printed))
        places = ("_meta", "terminal_exit", "exit_code"), ("rawOutput", "exit_code"), ("rawOutput", "metadata", "exit")
        code = next(filter(None, (dig(call.fields, *place) for place in places)), None)
        if code and not call.printed.startswith(f"Exit code {code}"):
            gap = "\n" if call.printed and not call.printed.endswith("\n") else ""
            self._print(call, f"{gap}Exit code {code}\n")
        elif has_failed and not call.printed and not call.was_refused:
            self._print(call, "It failed.\n")
        for diff in () if has_failed or call.was_refused else call.diffs:
            old, new = diff.get("oldText") or None, diff.get("newText") or ""
            self._transcript.diff(self._short(diff.get("path")), old, new)
            self._last_shown = None
        if self._last_shown is call:
            self._transcript.end_line()
        call.has_ended, call.printed, call.diffs = True, "", []
        call.fields = {name: call.fields[name] for name in ("kind", "title", "status") if name in call.fields}

    def _short(self, path: Json) -> str:
        with suppress(ValueError):
            return str(Path(str(path)).relative_to(self._folder))
        return str(path)
