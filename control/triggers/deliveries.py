"""A delivery: an HTTP request from outside, as it is read, and as it is logged."""

import re
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qsl

from sqlalchemy import Connection, Row, delete, select

from ...activities.masking import MASK
from ...engine.errors import NotFound, Refused
from ...engine.jsondata import Json, parse
from ...store.blobs import digest_of
from ...store.tables.triggers import deliveries
from .firing import Outcome, Verdict

UNVERIFIED_KEPT = 100
GITHUB_SOURCE = "github:"
"""With the workspace, it stands in for a trigger's id on the deliveries of the GitHub webhook."""
_LONGEST_ID = 200
_MOST_FIELDS = 10_000
_ID_HEADERS = ("x-github-delivery", "x-idempotency-key", "idempotency-key")
_EVENT_HEADERS = ("x-github-event", "x-event-type")
_CREDENTIAL = re.compile(r"auth|cookie|token|secret|signature|hmac|passw|credential|jwt|assertion|(?<!idempotency-)key")
_INSERT = deliveries.insert().returning(deliveries.c.id)


class Unreadable(Refused):
    """The body is not what it says it is."""


class Unsupported(Unreadable):
    """The body is of a kind that is not read."""


@dataclass(frozen=True)
class Delivery:
    """It holds no credentials, so all of it may be stored and shown."""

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
        return digest_of(key.encode()) if key and len(key) > _LONGEST_ID else key

    def payload(self) -> Json:
        """Raises Unreadable."""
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
        try:
            text = self.body.decode("utf-8-sig")
            return _form(text) if kind == "application/x-www-form-urlencoded" else text
        except UnicodeError:
            raise Unsupported("The body is not UTF-8 text.") from None
        except ValueError as error:
            raise Unreadable(f"The form cannot be read: {error}.") from None

    def _first_of(self, names: Iterable[str]) -> str | None:
        return next((text for name in names if (text := self.headers.get(name, "").strip())), None)


def without_credentials(
    method: str, headers: Mapping[str, str], query: str, body: bytes, token: str | None
) -> Delivery:
    """A proxy repeats the address in its headers, and GitHub's `ping` in its body, so the token is masked there."""
    token = token or MASK
    shown = {name: value.replace(token, MASK) for name, value in headers.items() if not _CREDENTIAL.search(name)}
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


def log_delivery(
    connection: Connection, workspace: str, source: str, template_id: str | None, delivery: Delivery, verdict: Verdict
) -> int:
    """Of unverified deliveries, which anyone can send, only the newest few are kept, and never their bodies."""
    verified = verdict.outcome is not Outcome.UNVERIFIED
    row = {
        "workspace_id": workspace,
        "source": source,
        "template_id": template_id,
        "verified": verified,
        "outcome": verdict.outcome.value,
        "reason": verdict.reason,
        "run_id": verdict.run_id,
        "event": delivery.event and delivery.event[:_LONGEST_ID],
        "dedupe_key": delivery.dedupe_key,
        "method": delivery.method,
        "size": len(delivery.body),
        "created_at": time.time(),
        "headers": delivery.headers if verified else _clipped(delivery.headers),
        "query": delivery.query if verified else {},
        "body": delivery.body if verified else b"",
    }
    delivery_id: int = connection.execute(_INSERT, row).scalar_one()
    if not verified:
        newest_first = select(deliveries.c.id).filter_by(source=source, verified=False).order_by(deliveries.c.id.desc())
        connection.execute(delete(deliveries).where(deliveries.c.id.in_(newest_first.offset(UNVERIFIED_KEPT))))
    return delivery_id


def _clipped(headers: dict[str, str]) -> dict[str, str]:
    return {name[:_LONGEST_ID]: value[:_LONGEST_ID] for name, value in list(headers.items())[:50]}


def find_delivery(connection: Connection, workspace: str, delivery_id: int) -> Row[Any]:
    if row := connection.execute(select(deliveries).filter_by(workspace_id=workspace, id=delivery_id)).first():
        return row
    raise NotFound(f"There is no delivery {delivery_id}.")


def delivery_of(row: Row[Any]) -> Delivery:
    return Delivery(row.method, row.headers, row.query, row.body)
