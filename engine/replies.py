"""What a pipeline answers a request with. It is served from Stepwell's own origin, and must not act as that."""

from typing import TypedDict

from .jsondata import Json

RESPOND = "webhook.respond"

_OF_THE_CONNECTION = "connection content-encoding content-length keep-alive te trailer transfer-encoding upgrade"
_OF_THE_ORIGIN = (
    "alt-svc clear-site-data nel report-to reporting-endpoints service-worker-allowed set-cookie set-cookie2 "
    "strict-transport-security"
)
CONFINING_HEADERS = {
    "content-security-policy": "sandbox allow-forms allow-scripts",
    "x-content-type-options": "nosniff",
    # The address holds the webhook's token.
    "referrer-policy": "no-referrer",
}
_RESERVED = frozenset((*_OF_THE_CONNECTION.split(), *_OF_THE_ORIGIN.split(), *CONFINING_HEADERS))
_FOR_A_PROXY = ("x-accel-", "x-sendfile")
"""With these, a proxy in front would serve another address or a file of its own."""


class Reply(TypedDict):
    status: int
    headers: dict[str, str]
    body: Json
    """Text is sent as it is, null as nothing, and anything else as JSON."""


def is_reserved_header(name: str) -> bool:
    return name.lower() in _RESERVED or name.lower().startswith((*_FOR_A_PROXY, "stepwell-"))
