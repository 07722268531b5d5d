"""Asks for a gate's decision at the terminal without ever blocking, so that one made elsewhere is noticed."""

import os
import select
import sys
import termios
from collections.abc import Generator

from ..engine.errors import Conflict, Forbidden, Refused
from .client import Api, Unreachable
from .gates import decide, describe_field, describe_question
from .output import Record, note

_DECISIONS = {
    "approved": ("a", "approve", "y", "yes"),
    "rejected": ("r", "reject", "n", "no"),
    "returned": ("s", "send back", "send-back"),
}


def can_ask() -> bool:
    if not (sys.stdin and sys.stdin.isatty()):
        return False
    try:
        # A job in the background would be stopped for reading.
        return os.tcgetpgrp(sys.stdin.fileno()) == os.getpgrp()
    except OSError:
        return True


class GatePrompt:
    def __init__(self, api: Api, gate: Record) -> None:
        self.gate = gate
        self.decided = False
        self._api = api
        self._dialogue = self._converse()
        # What was typed before the question appeared is no answer to it.
        termios.tcflush(sys.stdin, termios.TCIFLUSH)
        note(f"\n{describe_question(gate)}")
        note(next(self._dialogue), end="")

    def poll(self) -> bool:
        """Takes a line if one has been typed. False once there is nothing more to ask."""
        if not select.select([sys.stdin], [], [], 0)[0]:
            return True
        line = os.read(sys.stdin.fileno(), 65536)
        if not line:
            note()
            return False
        try:
            note(self._dialogue.send(line.decode(errors="replace").strip()), end="")
        except StopIteration:
            return False
        return True

    def _converse(self) -> Generator[str, str, None]:
        offered = [name for name in _DECISIONS if name != "returned" or self.gate.get("mayReturn")]
        question = "[a]pprove, [r]eject or [s]end back? " if "returned" in offered else "[a]pprove or [r]eject? "
        while True:
            answer = (yield question).casefold()
            decision = next((name for name in offered if answer in _DECISIONS[name]), None)
            if decision is None:
                continue
            typed, reason = {}, None
            if decision == "approved":
                for field in self.gate.get("form") or ():
                    if text := (yield f"{describe_field(field)}: "):
                        typed[field["key"]] = text
            else:
                reason = (yield "Reason: ") or None
            try:
                decide(self._api, self.gate, decision, reason, typed)
            except (Conflict, Forbidden) as error:
                return note(str(error))
            except (Refused, Unreachable) as error:
                note(str(error))
            else:
                self.decided = True
                return None
