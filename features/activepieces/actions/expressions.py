"""Resolves the `{{ }}` in a step's settings. A missing value, like any error in an expression, gives empty text."""

import re
from collections.abc import Collection, Mapping
from functools import lru_cache

from ....engine.errors import StepError
from ....engine.jsondata import Json, with_texts
from ....engine.limits import MB, VALUE_BYTES
from ..format.catalogue import state_key
from ..format.tokens import free_variables, secret_reference, tokens_in
from .javascript import Thrown, evaluate, text_of, units_of

_NAME = r"[A-Za-z_$][\w$]*+"
_KEY = re.compile(
    rf"""\s*+(?:\??\.\s*+({_NAME})|\[\s*+(?:'([^'\\\n]*+)'|"([^"\\\n]*+)"|(0|[1-9]\d{{0,14}}))\s*+\])""", re.A
)
_PATH = re.compile(rf"({_NAME})((?:{_KEY.pattern})*+)", re.ASCII)
_INDEX = re.compile(r"0|[1-9][0-9]{0,14}")
_FLATTEN = "flattenNestedKeys("


class Resolver:
    """`steps` maps names to `{output, error}`, and `secrets` maps (kind, name) to a connection or a variable."""

    def __init__(self, steps: Mapping[str, Json], secrets: Mapping[tuple[str, str], Json]) -> None:
        self._steps, self._secrets = steps, secrets
        self._room = VALUE_BYTES

    def resolve(self, data: Json) -> Json:
        """May block. Keys stay as they are, and results are not scanned again."""
        return with_texts(data, self._text)

    def _text(self, text: str) -> Json:
        tokens = list(tokens_in(text))
        if len(tokens) == 1 and (tokens[0].start, tokens[0].end) == (0, len(text)):
            return self._value(tokens[0].source)
        parts: list[Json] = []
        done = 0
        for token in tokens:
            parts += (text[done : token.start], self._value(token.source))
            done = token.end
        parts.append(text[done:])
        if not any(_FLATTEN in token.source for token in tokens):
            return self._joined(parts)
        rows = max((len(part) for part in parts if isinstance(part, list)), default=0)
        return [self._joined([_cell(part, row) for part in parts]) for row in range(rows)]

    def _joined(self, parts: list[Json]) -> str:
        texts = []
        for part in parts:
            texts.append(text_of(part))
            self._room -= len(texts[-1])
            if self._room < 0:
                raise StepError(f"its settings resolve to more than the limit of {VALUE_BYTES // MB} MB")
        return "".join(texts)

    def _value(self, source: str) -> Json:
        if secret := secret_reference(source):
            value = self._secrets[secret.kind, secret.name]
            # Activepieces loses a path that follows the bracket form.
            lost = secret.bracketed and secret.path
            value = None if lost else _evaluated(f"secret{secret.path}", {"secret": value})
        else:
            value = _evaluated(source, self._steps)
        return "" if value is None else value


def _cell(part: Json, row: int) -> Json:
    if not isinstance(part, list):
        return part
    return "" if row >= len(part) or part[row] is None else part[row]


@lru_cache(maxsize=4096)
def _path_of(source: str) -> tuple[str, ...] | None:
    if not (path := _PATH.fullmatch(source)):
        return None
    return path[1], *("".join(spellings) for spellings in _KEY.findall(path[2]))


def _evaluated(source: str, names: Mapping[str, Json]) -> Json:
    if (path := _path_of(source)) and (path[0] in names or path[1:2] in (("output",), ("error",))):
        value: Json = names
        for key in path:
            value = _property(value, key)
        return value
    try:
        return evaluate(source, {one.name: names[one.name] for one in free_variables(source) if one.name in names})
    except Thrown:
        return None


def _property(value: Json, key: str) -> Json:
    if isinstance(value, dict):
        return value.get(key)
    if isinstance(value, list):
        if _INDEX.fullmatch(key) and int(key) < len(value):
            return value[int(key)]
        return len(value) if key == "length" else None
    if not isinstance(value, str):
        return None
    units = units_of(value)
    if _INDEX.fullmatch(key):
        return units[2 * int(key) : 2 * int(key) + 2].decode("utf-16-be", errors="replace") or None
    return len(units) // 2 if key == "length" else None


def input_so_far(settings: Mapping[str, Json], known: Mapping[str, Json], unknown: Collection[str]) -> Json:
    """For a dry run or a case. Secrets are masks, and a token whose value is unknown stays as it is written."""
    keys = {name: state_key(name) for name in settings.get("steps", ())}
    resolver = Resolver({name: known[key] for name, key in keys.items() if key in known}, {})

    def stand_in(source: str, written: str) -> str | None:
        if secret_reference(source):
            return "***"
        return written if any(keys.get(one.name) in unknown for one in free_variables(source)) else None

    def resolve_text(text: str) -> Json:
        tokens = [(token, stand_in(token.source, text[token.start : token.end])) for token in tokens_in(text)]
        if not any(shown for _, shown in tokens):
            return resolver.resolve(text)
        parts: list[str] = []
        done = 0
        for token, shown in tokens:
            parts += (text[done : token.start], shown or text_of(resolver.resolve(text[token.start : token.end])))
            done = token.end
        return "".join((*parts, text[done:]))

    return with_texts(settings["input"], resolve_text)
