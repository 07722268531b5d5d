"""A delivery: an HTTP request from outside, as it is read."""

from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass
from email.message import Message
from urllib.parse import parse_qsl

from ...engine.errors import Refused
from ...engine.jsondata import Json, parse
from ...store.blobs import digest_of
from ...store.credentials import names_a_credential
from ...store.masking import MASK
from .xml_bodies import XML_TYPES, xml_fields

LONGEST_ID = 200
_MOST_FIELDS = 10_000
_ID_HEADERS = ("x-github-delivery", "x-idempotency-key", "idempotency-key")
_EVENT_HEADERS = ("x-github-event", "x-event-type")


class Unreadable(Refused):
    """The body is not what it says it is."""


class Unsupported(Unreadable):
    """The body is of a kind that is not read."""


@dataclass(frozen=True)
class Delivery:
    method: str
    headers: dict[str, str]
    query: dict[str, Json]
    body: bytes

    @property
    def event(self) -> str | None:
        return self._first_of(_EVENT_HEADERS)

    @property
    def dedupe_key(self) -> str | None:
        key = self._first_of(_ID_HEADERS)
        return digest_of(key.encode()) if key and len(key) > LONGEST_ID else key

    def payload(self, *, read_xml: bool = False) -> Json:
        """Flows and pieces get XML as fields, and other pipelines as text. Raises Unreadable."""
        kind = self.headers.get("content-type", "").partition(";")[0].strip().lower()
        if not self.body.strip():
            return {}
        if kind.startswith("multipart/") or self.headers.get("content-encoding", "identity").lower() != "identity":
            raise Unsupported("A multipart or compressed body is not read. Send JSON, a URL-encoded form or text.")
        try:
            return parse(self.body)
        except ValueError as error:
            # `curl -d` calls JSON a form.
            if kind.endswith("json") or (kind.endswith("urlencoded") and self.body.lstrip().startswith(b"{")):
                raise Unreadable(f"The body cannot be read as JSON: {error}.") from None
        if read_xml and kind in XML_TYPES:
            return self._xml()
        try:
            text = self.body.decode("utf-8-sig")
            return _form(text) if kind == "application/x-www-form-urlencoded" else text
        except UnicodeError:
            raise Unsupported("The body is not UTF-8 text.") from None
        except ValueError as error:
            raise Unreadable(f"The form cannot be read: {error}.") from None

    def _xml(self) -> Json:
        described = Message()
        described["content-type"] = self.headers["content-type"]
        try:
            return xml_fields(self.body, described.get_content_charset())
        except ValueError as error:
            raise Unreadable(f"The body cannot be read as XML: {error}.") from None

    def _first_of(self, names: Iterable[str]) -> str | None:
        return next((text for name in names if (text := self.headers.get(name, "").strip())), None)


def without_credentials(
    method: str, headers: Mapping[str, str], query: str, body: bytes, token: str | None, keep: Container[str] = ()
) -> Delivery:
    """Less the headers that are named as credentials are, unless they are in `keep`.

    A proxy repeats the address in its headers, and GitHub's `ping` in its body, so the token is masked there.
    """
    token = token or MASK
    wanted = (name for name in headers if name in keep or not names_a_credential(name))
    shown = {name: headers[name].replace(token, MASK) for name in wanted}
    fields = _fields(parse_qsl(query.replace(token, MASK), keep_blank_values=True))
    return Delivery(method, shown, fields, body.replace(token.encode(), MASK.encode()))


def _form(text: str) -> Json:
    fields = _fields(parse_qsl(text, keep_blank_values=True, errors="strict", max_num_fields=_MOST_FIELDS))
    # GitHub and Slack send their JSON as a form's only field.
    inner = fields.get("payload") if len(fields) == 1 else None
    return parse(inner) if isinstance(inner, str) and inner.lstrip().startswith(("{", "[")) else fields


def _fields(pairs: Iterable[tuple[str, str]]) -> dict[str, Json]:
    """A name that is repeated gives a list."""
    lists: dict[str, list[str]] = {}
    for name, value in pairs:
        lists.setdefault(name, []).append(value)
    return {name: values[0] if len(values) == 1 else values for name, values in lists.items()}
