"""Tells credentials from harmless values: by their names, and among the parts of a secret."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from urllib.parse import unquote, unquote_plus

from ..jsondata import Json, parse

SHORTEST_SECRET = 6
"""Anything shorter is in ordinary text by chance, as the region "eu" is."""
_SHORTEST_PASSWORD = 3
_SHORTEST_CODE = 20

_WORD_BREAK = re.compile(r"[\W_]+|(?<=[a-z0-9])(?=[A-Z])")
# Names run words together, as in `x-csrftoken`. So these count anywhere, once the harmless words are taken out.
_CREDENTIAL = re.compile(
    r"auth|cookie|token|secret|signature|hmac|passw|passphrase|passcode|credential|jwt|assertion|key|bearer"
    r"|\b(pass|pwd|pin|otp|sig)\b"
)
_HARMLESS_WORDS = re.compile(
    r"author(?!i[sz])|secretar|tokeniz|key(word|board|note|space)|(mon|don|tur|hoc|joc|whis)key"
    r"|\b(idempotency|dedup\w*|event|routing|partition|ordering|message|correlation|issue|project|object|cache"
    r"|sort|primary|foreign|public) ?key"
)
_ABOUT_A_CREDENTIAL = re.compile(r"\b(type|method|scheme|alg|algorithm|version|timestamp|count|expiry)$|\bexpires\b")
_IN_A_VARIABLE = re.compile(
    r"(token|secret|pass(word|wd|phrase)|credentials?|apikey|(^|_)(key|pass|pat|auth|dsn)|webhook(_url)?)(_?\d+)?$",
    re.IGNORECASE,
)
_OF_A_PROTOCOL = re.compile(r"(token |grant |auth )?type|scopes?|(auth|token) ur[il]|authorization method")
_DESCRIPTIVE = re.compile(
    r"\b(type|kind|method|mode|format|version|engine|driver|provider|env|environment|stage|region|zone|location|host"
    r"|hostname|server|domain|port|project( id)?|namespace|bucket|database|db|dbname|schema|user|username|name|email)$"
)
# A generated value mixes cases or digits within a word, or has a very long one.
_ORDINARY_WORD = re.compile(r"([A-Z]?[a-z]{1,15}|[A-Z]{1,12})\d{0,2}|\d{0,6}")
_SWITCHES = {"true", "false", "yes", "off", "none", "null", "enabled", "disabled", "required", "optional"}
_SITE = re.compile(r"https?://[\w.:-]+/?")
"""The address of a site, with no user, path or query, starts every link in what the site answers."""
_PASSWORD_IN_URL = re.compile(r"://[^/:@\s]*:([^/\s]+)@")
_FIELD_IN_URL = re.compile(r"[?&]([^?&=\s]+)=([^&#\s]+)")
_SETTING = re.compile(r"^[ \t-]*(?:export +)?([A-Za-z_][\w.-]*)(?:[ \t]*=|:[ \t])(.+)", re.MULTILINE)
_AFTER_A_SCHEME = re.compile(r"(?:bearer|basic|token) +(\S+)", re.IGNORECASE)


def _words(name: str) -> str:
    return _WORD_BREAK.sub(" ", name).strip().lower()


def names_a_credential(name: str) -> bool:
    """Of a header, a query's field or a part of a secret. In doubt it does, as `X-Shop-Key` may."""
    words = _words(name)
    return bool(_CREDENTIAL.search(_HARMLESS_WORDS.sub(" ", words))) and not _ABOUT_A_CREDENTIAL.search(words)


def is_credential_field(name: str, value: str) -> bool:
    """OAuth and Azure call theirs `code`, but so do countries and coupons."""
    return names_a_credential(name) or (name.lower() == "code" and len(value) >= _SHORTEST_CODE)


def credentials_in(environment: Mapping[str, str]) -> Iterator[str]:
    """The values of variables that are named as credentials are, and the passwords in addresses."""
    for name, value in environment.items():
        found = [value] if _IN_A_VARIABLE.search(name) else map(unquote, _PASSWORD_IN_URL.findall(value))
        yield from (text for text in found if len(text) >= SHORTEST_SECRET)


def credentials_in_urls(text: str) -> Iterator[str]:
    """As they are written there, and decoded."""
    passwords = [form for one in _PASSWORD_IN_URL.findall(text) for form in (one, unquote(one))]
    fields = [value for name, value in _FIELD_IN_URL.findall(text) if is_credential_field(unquote(name), value)]
    yield from (one for one in (*passwords, *fields, *map(unquote_plus, fields)) if len(one) >= SHORTEST_SECRET)


def private_parts(secret: str) -> Iterator[str]:
    """What must stay hidden when a step takes the secret apart: JSON, lines or pairs of settings, or a URL."""
    text, data = secret.strip("\ufeff \t\r\n"), None
    if text.startswith(("{", "[", '"')):
        with suppress(ValueError):
            data = parse(text)
    if data is not None:
        yield from _in_json(data, "")
        return
    yield from credentials_in_urls(text)
    if (scheme := _AFTER_A_SCHEME.fullmatch(text)) and len(scheme[1]) >= SHORTEST_SECRET:
        yield scheme[1]
    # A connection string has its settings on one line. The other lines may be prose, so ordinary words are let be.
    for name, written in {*_SETTING.findall(text), *_SETTING.findall(text.replace(";", "\n"))}:
        for form in (written, written.partition(" #")[0]):
            if _is_private(name, value := form.strip().strip("\"'"), may_be_words=True):
                yield value


def _in_json(data: Json, name: str) -> Iterator[str]:
    if isinstance(data, dict):
        if "username" in data and "password" in data:
            yield f"{data['username']}:{data['password']}"
        for inner_name, inner in data.items():
            yield from _in_json(inner, inner_name)
    elif isinstance(data, list):
        for inner in data:
            yield from _in_json(inner, name)
    elif isinstance(data, str):
        if _is_private(name, data, may_be_words=bool(_DESCRIPTIVE.search(_words(name)))):
            yield data
            yield from private_parts(data)
    elif type(data) is int and names_a_credential(name) and len(str(data)) >= _SHORTEST_PASSWORD:
        yield str(data)


def _is_private(name: str, value: str, *, may_be_words: bool) -> bool:
    if value.lower() in _SWITCHES or _SITE.fullmatch(value) or _OF_A_PROTOCOL.fullmatch(_words(name)):
        return False
    if names_a_credential(name):
        return len(value.strip()) >= _SHORTEST_PASSWORD
    return len(value.strip()) >= SHORTEST_SECRET and not (may_be_words and is_ordinary_words(value))


def is_ordinary_words(value: str) -> bool:
    return all(map(_ORDINARY_WORD.fullmatch, re.split(r"[-_.@/ ]", value)))
