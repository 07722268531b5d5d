"""A webhook with `catch`, which takes requests as an Activepieces flow expects them."""

import hmac
from base64 import b64encode
from collections.abc import Mapping

from ...engine.definition import Catch
from ...engine.jsondata import Json
from .deliveries import Delivery, Unreadable
from .verification import why_unverified


def why_not_caught(auth: str, catch: Catch, key: str, headers: Mapping[str, str], body: bytes) -> str | None:
    """As `why_unverified`, with the user, the header and the signature that `catch` names."""
    if auth == "basic" and catch.user is not None:
        return why_unverified(auth, f"{catch.user}:{key}", headers, body)
    if auth not in ("header", "hmac") or catch.header is None:
        return why_unverified(auth, key, headers, body)
    if (given := headers.get(catch.header.lower())) is None:
        return "The header that holds the credentials is missing."
    wanted = key.encode()
    if auth == "hmac":
        signature = hmac.digest(wanted, body, catch.algorithm)
        wanted = catch.prefix.encode() + (signature.hex().encode() if catch.encoding == "hex" else b64encode(signature))
    return None if hmac.compare_digest(given.encode("latin-1"), wanted) else "The credentials are wrong."


def as_flows_take_it(delivery: Delivery) -> dict[str, Json]:
    """And pieces. Raises Unreadable."""
    return {
        "method": delivery.method,
        "headers": delivery.headers,
        "queryParams": delivery.query,
        "body": delivery.payload(read_xml=True),
        "rawBody": delivery.body.decode(errors="replace"),
    }


def caught(catch: Catch, delivery: Delivery) -> dict[str, Json]:
    """The run's input. Raises Unreadable."""
    if catch.gives == "request":
        return as_flows_take_it(delivery)
    body = delivery.payload()
    if not isinstance(body, dict):
        raise Unreadable("A form's fields come as a JSON object, or URL-encoded.")
    return body
