"""A core action's resolved inputs, each read as the type that its piece declares."""

import math
import re
from collections.abc import Collection, Mapping
from typing import NoReturn

from ....engine.errors import StepError
from ....engine.jsondata import Json, parse, type_name
from .javascript import number_of, text_of

_ESCAPED = "~.[]\"'"


class Props:
    def __init__(self, given: Mapping[str, Json], owner: str = "") -> None:
        self._given = {_unescaped(key): value for key, value in given.items()}
        self._owner = owner

    def raw(self, name: str) -> Json:
        return self._given.get(name)

    def has(self, name: str) -> bool:
        return self.raw(name) not in (None, "")

    def text(self, name: str, default: str | None = None) -> str:
        """Without a default it is required, though it may be empty."""
        if default is not None and not self.has(name):
            return default
        return self.refuse(name, "text") if self.raw(name) is None else text_of(self.raw(name))

    def number(self, name: str, default: float | None = None) -> float:
        number = number_of(self.raw(name)) if self.has(name) else math.nan if default is None else default
        return self.refuse(name, "a number") if math.isnan(number) else number

    def flag(self, name: str, default: bool = False) -> bool:
        value = self.raw(name) if self.has(name) else default
        return value if isinstance(value, bool) else self.refuse(name, "true or false")

    def choice(self, name: str, options: Collection[str], default: str | None = None) -> str:
        chosen = self.text(name, default)
        return chosen if chosen in options else self.refuse(name, f"one of {', '.join(options)}")

    def json(self, name: str) -> Json:
        """A map or a list, which may come as text; None if it is left empty."""
        value = self.raw(name) if self.has(name) else None
        try:
            value = parse(value) if isinstance(value, str) else value
        except ValueError as error:
            self.refuse(name, f"JSON ({error})")
        return value if isinstance(value, dict | list | None) else self.refuse(name, "a JSON object or array")

    def map(self, name: str) -> dict[str, Json]:
        value = self.json(name) or {}
        return value if isinstance(value, dict) else self.refuse(name, "an object")

    def items(self, name: str) -> list[Json]:
        value = self.json(name)
        return value if isinstance(value, list) else self.refuse(name, "a list")

    def fields(self, name: str) -> "Props":
        return Props(self.map(name), f"{self._owner}{name}.")

    def refuse(self, name: str, wanted: str) -> NoReturn:
        # The value stays out of the message: cut short, a secret in it would no longer be masked.
        given = f"the {type_name(self.raw(name))} given is not" if self.has(name) else "it is empty"
        raise StepError(f"the input {self._owner}{name} must be {wanted}, and {given}")


def _unescaped(key: str) -> str:
    if not key.startswith("~ap~"):
        return key
    return re.sub("~([0-5])", lambda escape: _ESCAPED[int(escape[1])], key.removeprefix("~ap~"))
