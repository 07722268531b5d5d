"""A delivery: an HTTP request from outside. How its body is read, and whether its sender knows the key."""

import hashlib
import hmac
import re
from base64 import b64decode
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple
from urllib.parse import parse_qsl
from xml.parsers import expat

from .errors import Refused
from .jsondata import Json, normalise, parse
from .limits import FORM_FIELDS, JSON_DEPTH
from .uploads import Upload, file_name, media_type, read_multipart, upload_of

LONGEST_ID = 200
_ID_HEADERS = ("x-github-delivery", "x-idempotency-key", "idempotency-key")
_EVENT_HEADERS = ("x-github-event", "x-event-type")
_SIGNATURE = "x-hub-signature-256"
_KEY_HEADERS = ("x-webhook-token", "x-gitlab-token")
_XML_TYPES = ("application/xml", "text/xml", "application/rss+xml")
_FORM_TYPE = "application/x-www-form-urlencoded"
_FILE_TYPE = re.compile(r"(image|video|audio)/.*|application/(pdf|zip|gzip|octet-stream)")
_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?")
_MOST_DIGITS = 15


class Unreadable(Refused):
    """The body is not what it says it is."""


class Unsupported(Unreadable):
    """The body is of a kind that is not read."""


class Content(NamedTuple):
    payload: Json
    uploads: Sequence[Upload] = ()
    is_one_file: bool = False


class Identity(NamedTuple):
    id: str | None
    event: str | None


@dataclass(frozen=True)
class Delivery:
    method: str
    headers: dict[str, str]
    query: dict[str, Json]
    body: bytes
    signed: Identity | None = None
    """From a sender that signs its ids and events. Then no other header counts."""

    @property
    def event(self) -> str | None:
        return self.signed.event if self.signed else self._first_of(_EVENT_HEADERS)

    @property
    def dedupe_key(self) -> str | None:
        key = self.signed.id if self.signed else self._first_of(_ID_HEADERS)
        return hashlib.sha256(key.encode()).hexdigest() if key and len(key) > LONGEST_ID else key

    def content(self, *, read_xml: bool = False) -> Content:
        """Flows and pieces get XML as fields, and other pipelines as text. Raises Unreadable."""
        kind = media_type(self.headers)
        is_file = bool(self.body and (_FILE_TYPE.fullmatch(kind) or file_name(self.headers)))
        if not is_file and not self.body.strip():
            return Content({})
        if self.headers.get("content-encoding", "identity").lower() != "identity":
            raise Unsupported("A compressed body is not read. Send it without Content-Encoding.")
        if kind.startswith("multipart/"):
            try:
                fields, uploads = read_multipart(self.headers["content-type"], self.body)
            except ValueError as error:
                raise Unreadable(f"The multipart body cannot be read: {str(error).rstrip('.')}.") from None
            return Content(form_fields(fields), uploads)
        try:
            # Some senders call their JSON application/octet-stream, so a file is the payload too if it can be.
            payload = self._payload(kind, read_xml)
        except Unreadable as error:
            claims_text = kind.startswith("text/") or kind in (_FORM_TYPE, *_XML_TYPES)
            if not is_file and (claims_text or not isinstance(error, Unsupported)):
                raise
            payload, is_file = {}, True
        return Content(payload, [upload_of(1, None, self.headers, self.body)] if is_file else (), is_file)

    def payload(self, *, read_xml: bool = False) -> Json:
        return self.content(read_xml=read_xml).payload

    def _payload(self, kind: str, read_xml: bool) -> Json:
        try:
            return parse(self.body)
        except ValueError as error:
            # `curl -d` calls JSON a form.
            if kind.endswith("json") or (kind.endswith("urlencoded") and self.body.lstrip().startswith(b"{")):
                raise Unreadable(f"The body cannot be read as JSON: {error}.") from None
        if read_xml and kind in _XML_TYPES:
            return self._xml()
        try:
            text = self.body.decode("utf-8-sig")
            return _form(text) if kind == _FORM_TYPE else text
        except UnicodeError:
            raise Unsupported("The body is not UTF-8 text. Send a file as application/octet-stream.") from None
        except ValueError as error:
            raise Unreadable(f"The form cannot be read: {error}.") from None

    def _xml(self) -> Json:
        from email.message import Message

        described = Message()
        described["content-type"] = self.headers["content-type"]
        try:
            return _xml_fields(self.body, described.get_content_charset())
        except ValueError as error:
            raise Unreadable(f"The body cannot be read as XML: {error}.") from None

    def _first_of(self, names: Iterable[str]) -> str | None:
        return next((text for name in names if (text := self.headers.get(name, "").strip())), None)


def why_unverified(auth: str, key: str, headers: Mapping[str, str], body: bytes) -> str | None:
    """None if it is verified. Every comparison takes constant time.

    The names of `headers` are in lower case, and their values are read as Latin-1.
    """
    if auth == "none":
        return None
    wanted = key.encode()
    if auth == "hmac":
        if _SIGNATURE not in headers:
            return "The header X-Hub-Signature-256 is missing."
        given = headers[_SIGNATURE].encode("latin-1").strip().lower().removeprefix(b"sha256=")
        is_right = hmac.compare_digest(given, hmac.digest(wanted, body, "sha256").hex().encode())
        return None if is_right else "X-Hub-Signature-256 is not the signature of this body."
    offered = _basic(headers) if auth == "basic" else _in_headers(headers)
    if not offered:
        lacking = "Basic authentication" if auth == "basic" else "`X-Webhook-Token` or `Authorization: Bearer`"
        return f"{lacking} is missing."
    return None if any(hmac.compare_digest(one, wanted) for one in offered) else "The credentials are wrong."


def _authorization(headers: Mapping[str, str], scheme: str) -> str:
    given, _, rest = headers.get("authorization", "").partition(" ")
    return rest.strip() if given.lower() == scheme else ""


def _basic(headers: Mapping[str, str]) -> list[bytes]:
    """The key is the password, or `user:password`."""
    try:
        pair = b64decode(_authorization(headers, "basic"))
    except ValueError:
        return []
    return [pair, pair.partition(b":")[2]] if pair else []


def _in_headers(headers: Mapping[str, str]) -> list[bytes]:
    given = [_authorization(headers, "bearer"), *(headers.get(name, "") for name in _KEY_HEADERS)]
    return [text.encode("latin-1") for text in given if text]


def _form(text: str) -> Json:
    fields = form_fields(parse_qsl(text, keep_blank_values=True, errors="strict", max_num_fields=FORM_FIELDS))
    # GitHub and Slack send their JSON as a form's only field.
    inner = fields.get("payload") if len(fields) == 1 else None
    return parse(inner) if isinstance(inner, str) and inner.lstrip().startswith(("{", "[")) else fields


def form_fields(pairs: Iterable[tuple[str, Json]]) -> dict[str, Json]:
    """A name that is repeated gives a list."""
    lists: dict[str, list[Json]] = {}
    for name, value in pairs:
        lists.setdefault(name, []).append(value)
    return {name: values[0] if len(values) == 1 else values for name, values in lists.items()}


@dataclass
class _Element:
    children: dict[str, list[Json]] = field(default_factory=dict)
    texts: list[list[str]] = field(default_factory=lambda: [[]])
    """Each stretch between its children, in the pieces that the parser hands over."""

    def add(self, name: str, value: Json) -> None:
        self.children.setdefault(name, []).append(value)
        if self.texts[-1]:
            self.texts.append([])

    def value(self) -> Json:
        text = "".join("".join(pieces).strip() for pieces in self.texts)
        fields = {name: values[0] if len(values) == 1 else values for name, values in self.children.items()}
        return fields | ({"#text": _typed(text)} if text else {}) if fields else _typed(text)


def _typed(text: str) -> Json:
    """Activepieces also makes numbers of `01234`, `+1555` and `0x1F`, which loses how they were written."""
    is_number = _NUMBER.fullmatch(text) and sum(map(str.isdigit, text)) <= _MOST_DIGITS
    return parse(text) if is_number or text in ("true", "false") else text


def _xml_fields(body: bytes, charset: str | None) -> Json:
    """As Activepieces reads XML: elements become fields, and attributes are left out. Raises ValueError."""
    open_elements = [_Element()]

    def start(*_: object) -> None:
        if len(open_elements) > JSON_DEPTH:
            raise ValueError(f"it is nested deeper than the limit of {JSON_DEPTH} levels")
        open_elements.append(_Element())

    def end(name: str) -> None:
        value = open_elements.pop().value()
        open_elements[-1].add(name, value)

    def doctype(_name: str, _system: str | None, _public: str | None, has_declarations: int) -> None:
        # Entities and attributes' defaults can expand without limit. Expat fetches no DTD that is only named.
        if has_declarations:
            raise ValueError("its DOCTYPE has declarations of its own, such as entities, which are not read")

    parser = expat.ParserCreate(charset)
    parser.buffer_text = True
    parser.StartElementHandler, parser.EndElementHandler, parser.StartDoctypeDeclHandler = start, end, doctype
    parser.CharacterDataHandler = lambda text: open_elements[-1].texts[-1].append(text)
    parser.SkippedEntityHandler = lambda name, _: open_elements[-1].texts[-1].append(f"&{name};")
    parser.XmlDeclHandler = lambda *_: open_elements[-1].add("?xml", "")
    parser.ProcessingInstructionHandler = lambda name, _: open_elements[-1].add(f"?{name}", "")
    try:
        parser.Parse(body.lstrip(), True)
    except (expat.ExpatError, LookupError) as error:
        raise ValueError(str(error)) from None
    return normalise(open_elements[0].value())[0]
