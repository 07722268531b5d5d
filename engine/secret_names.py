"""Where a secret's name is wanted, people paste the key itself. It must be refused, and never repeated."""

import re
from collections.abc import Collection, Iterator

from .errors import Location, Refused
from .jsondata import Json

IN_RECORDS = frozenset({"apiKeySecret", "tokenSecret", "secretEnv"})
"""The fields of agents and repositories that hold a name, or several."""
IN_PIPELINES = frozenset({"secret", "connection", "webhookSecret", "allowSecrets"})
"""Those of triggers, and of built-in bodies' settings."""
NAME_FIELDS = IN_RECORDS | IN_PIPELINES

NOT_A_NAME = "takes the name of a secret, not its value"
USE_A_NAME = "Store the value with `stepwell secrets set NAME`, and write that name: a few words, as in API_KEY."
HIDDEN = "***"

_NAME = re.compile(r"[\w-][\w.-]{0,127}")
_IN_TEMPLATE = re.compile(r"""\bsecrets\s*(?:\.\s*([\w-]+)|\[\s*['"]([^'"]*))""")
_TOKEN = re.compile(r"[A-Za-z0-9_-]{16,}")
_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_SURELY_A_KEY = re.compile(r"AIza|A[KS]IA[A-Z0-9]{16}$|glpat-.{20}|xox[a-z]-\d|sk-ant-[a-z]+\d\d-|[0-9a-fA-F]{32,}$")
_PREFIX = re.compile(r"(?:[sprw]k|gh[pousr]|github_pat|gsk|hf|xai|pplx|nvapi|r8|npm|pypi|whsec|shpat|lin_api|sw)[-_]")
_PIECE = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[0-9]+")
_WORD = re.compile(r"(?=[AEIOU]|[A-Z][a-z]*[aeiouy])[A-Z][a-z]{2,}")
_RANDOM_CHARS = 24
"""Activepieces names a connection with 21 random characters, so that many make a key only after a known prefix."""


def is_secret_name(text: str) -> bool:
    return bool(_NAME.fullmatch(text)) and not _keys_in_text(text)


def shown_name(name: str) -> str:
    return name if is_secret_name(name) else HIDDEN


def why_not_set(name: str, noun: str = "secret") -> str:
    if is_secret_name(name):
        return f"the {noun} {name} is not set. Set it with `stepwell secrets set {name}`"
    return (
        f"the {noun} {HIDDEN} is not set, and what stands for its name may be the key itself. {USE_A_NAME.rstrip('.')}"
    )


def check_new_name(name: str) -> None:
    if not is_secret_name(name):
        rule = "A name is a few words, as in API_KEY: up to 128 letters, digits, '_', '.' and '-'"
        raise Refused(f"This {NOT_A_NAME}, and nothing that looks like a key. {rule}.")


def refuse_keys(record: dict[str, Json]) -> None:
    """Of an agent or a repository."""
    for location, text in named_secrets(record, IN_RECORDS):
        if not is_secret_name(text):
            raise Refused(f"`{without_keys('.'.join(map(str, location)))}` {NOT_A_NAME}. {USE_A_NAME}")


def named_secrets(data: Json, fields: Collection[str], at: Location = ()) -> Iterator[tuple[Location, str]]:
    """What these fields hold, at any depth. A map's keys count too, since its two sides are easily swapped."""
    for key, item in data.items() if isinstance(data, dict) else enumerate(data) if isinstance(data, list) else ():
        if key in fields:
            held = [*item, *item.values()] if isinstance(item, dict) else item if isinstance(item, list) else [item]
            yield from (((*at, key), text) for text in held if isinstance(text, str))
        else:
            yield from named_secrets(item, fields, (*at, key))


def keys_in_template(source: str) -> set[str]:
    """Found in the text, since `secrets.sk-abc` parses as a subtraction."""
    return {key for found in _IN_TEMPLATE.finditer(source) for key in _keys_in_text(found[1] or found[2])}


def pasted_keys(data: Json) -> set[str]:
    """Those that a record or a pipeline was stored with, to be kept out of what is shown of it."""
    if isinstance(data, str):
        return keys_in_template(data)
    found: set[str] = set()
    for field, item in data.items() if isinstance(data, dict) else enumerate(data) if isinstance(data, list) else ():
        found |= _keys_in_text(str(item)) if field in NAME_FIELDS else pasted_keys(item)
    return found


def without_keys(text: str, keys: Collection[str] | None = None) -> str:
    """With no `keys`, whatever looks like one goes: that is for a message, where a digest would be no loss."""
    is_key = _is_key if keys is None else keys.__contains__
    return _TOKEN.sub(lambda token: HIDDEN if is_key(token[0]) else token[0], text) if keys is None or keys else text


def without_pasted_keys(data: Json) -> Json:
    keys = pasted_keys(data)

    def hide(item: Json) -> Json:
        if isinstance(item, dict):
            return {name: hide(inner) for name, inner in item.items() if name not in keys}
        if isinstance(item, list):
            return list(map(hide, item))
        return without_keys(item, keys) if isinstance(item, str) else item

    return hide(data) if keys else data


def _keys_in_text(text: str) -> set[str]:
    return set(filter(_is_key, _TOKEN.findall(text)))


def _is_key(token: str) -> bool:
    if _SURELY_A_KEY.match(token) or _UUID.fullmatch(token):
        return True
    parts = re.split("[-_]", _UUID.sub("", token))
    random_chars = sum(len(part) for part in parts if _is_random(part))
    if _PREFIX.match(token):
        return random_chars >= 10 or any(len(part) >= 12 and not _is_words(part) for part in parts)
    return random_chars >= _RANDOM_CHARS


def _is_random(part: str) -> bool:
    """It changes often between capitals, small letters and digits, and not as wordsRunTogether do."""
    return len(_PIECE.findall(part)) >= max(3, len(part) / 6) and not _is_words(part)


def _is_words(part: str) -> bool:
    is_one_word = len(part) < 16 and part.isalpha() and (part.islower() or part.isupper())
    return is_one_word or sum(map(len, _WORD.findall(part[0].upper() + part[1:]))) >= 0.7 * len(part)
