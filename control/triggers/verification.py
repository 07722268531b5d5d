"""Whether a delivery comes from a sender who knows the key. Every comparison takes constant time."""

import hmac
from base64 import b64decode
from collections.abc import Mapping

SIGNATURE = "x-hub-signature-256"
_KEY_HEADERS = ("x-webhook-token", "x-gitlab-token")


def why_unverified(auth: str, key: str, headers: Mapping[str, str], body: bytes) -> str | None:
    """None if it is verified. The names of `headers` are in lower case, and their values are read as Latin-1."""
    if auth == "none":
        return None
    wanted = key.encode()
    if auth == "hmac":
        if SIGNATURE not in headers:
            return "The header X-Hub-Signature-256 is missing."
        given = headers[SIGNATURE].encode("latin-1").strip().lower().removeprefix(b"sha256=")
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
