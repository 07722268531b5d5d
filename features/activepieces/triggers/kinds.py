"""The trigger kinds that Activepieces adds: `piece`, and a webhook with `catch`.

`stepwell validate` loads this module, so a method that needs the store imports it as it runs.
"""

import hmac
from base64 import b64encode
from collections.abc import Container, Iterator, Mapping
from typing import TYPE_CHECKING, Literal

from ....control.triggers.subscribing import SubscribingTrigger, SubscriptionView
from ....engine.definition import Duration, Key, Spec, Word
from ....engine.deliveries import Delivery, Unreadable
from ....engine.errors import Fault
from ....engine.jsondata import Json
from ....engine.triggers import WebhookTrigger
from ..catalogue import package_of, pinned

if TYPE_CHECKING:
    from sqlalchemy import Connection

    from ....control.services import Services

_PIECE_REMEDY = "`stepwell pieces show NAME` gives a piece's version and triggers."


class PieceTrigger(SubscribingTrigger):
    type: Literal["piece"]
    every: Duration | None = None
    piece: str | None = None
    version: Word | None = None
    trigger: Key | None = None
    props: dict[str, Json] = {}
    connection: Key | None = None

    unrendered = ("match", "props", "trigger")
    from_requests = True

    @property
    def secret_names(self) -> dict[str, str]:
        return {"connection": self.connection} if self.connection is not None else {}

    def check(self, unread: Container[str]) -> Iterator[Fault]:
        for key, read in (("piece", package_of), ("version", pinned), ("trigger", str)):
            if (given := getattr(self, key)) is None:
                if key not in unread:
                    yield Fault((), f"A piece trigger needs `{key}`.", _PIECE_REMEDY)
                continue
            try:
                read(given)
            except ValueError as error:
                yield Fault((key,), f"{error}.", _PIECE_REMEDY)

    def rotate(self, connection: "Connection", services: "Services", trigger_id: str) -> None:
        from ....control.access.tokens import new_webhook_token
        from ..tables import change_subscription

        change_subscription(connection, new_webhook_token(services.vault), trigger_id=trigger_id)

    def show(
        self, connection: "Connection", services: "Services", trigger_id: str, with_token: bool
    ) -> SubscriptionView:
        from .subscriptions import subscription_view

        return subscription_view(connection, services, trigger_id, with_token)


class Catch(Spec):
    """Makes a webhook take requests as an Activepieces flow expects them. The rest refines `auth`."""

    gives: Literal["request", "form"] = "request"
    """The run's input: `{method, headers, queryParams, body, rawBody}`, or the fields of the body."""
    key: str | None = None
    """What a sender must know, where the flow's file spells it out and names no `secret`."""
    user: str | None = None
    header: str | None = None
    algorithm: Literal["sha1", "sha256", "sha512"] = "sha256"
    encoding: Literal["hex", "base64"] = "hex"
    prefix: str = ""


class FlowWebhookTrigger(WebhookTrigger):
    """The core's webhook, and just like it unless it has `catch`."""

    catch: Catch | None = None

    def check_match(self, unread: Container[str]) -> Iterator[Fault]:
        if self.catch is None and "catch" not in unread:
            yield from super().check_match(unread)

    def default_key(self, token: str) -> str:
        return (self.catch and self.catch.key) or token

    def is_key_header(self, name: str) -> bool:
        return bool(self.catch and self.catch.header and self.catch.header.lower() == name)

    def why_unverified(self, key: str, headers: Mapping[str, str], body: bytes) -> str | None:
        auth, catch = self.auth or "hmac", self.catch or Catch()
        if auth == "basic" and catch.user is not None:
            return super().why_unverified(f"{catch.user}:{key}", headers, body)
        if auth not in ("header", "hmac") or catch.header is None:
            return super().why_unverified(key, headers, body)
        if (given := headers.get(catch.header.lower())) is None:
            return "The header that holds the credentials is missing."
        wanted = key.encode()
        if auth == "hmac":
            signature = hmac.digest(wanted, body, catch.algorithm)
            wanted = catch.prefix.encode() + (
                signature.hex().encode() if catch.encoding == "hex" else b64encode(signature)
            )
        return None if hmac.compare_digest(given.encode("latin-1"), wanted) else "The credentials are wrong."

    def payload_of(self, delivery: Delivery) -> dict[str, Json]:
        if self.catch is None:
            return super().payload_of(delivery)
        if self.catch.gives == "request":
            return flow_request(delivery)
        body = delivery.payload()
        if not isinstance(body, dict):
            raise Unreadable("A form's fields come as a JSON object, or URL-encoded.")
        return body

    def simulated(self, given: dict[str, Json], now: str) -> dict[str, Json]:
        return given if self.catch else super().simulated(given, now)

    def why_unwanted_event(self, payload: dict[str, Json]) -> str | None:
        """A flow has no `events`, and takes every request, GitHub's `ping` too."""
        return None if self.catch and not self.events else super().why_unwanted_event(payload)


def flow_request(delivery: Delivery) -> dict[str, Json]:
    """A request as flows and pieces take it. Raises Unreadable."""
    return {
        "method": delivery.method,
        "headers": delivery.headers,
        "queryParams": delivery.query,
        "body": delivery.payload(read_xml=True),
        "rawBody": delivery.body.decode(errors="replace"),
    }
