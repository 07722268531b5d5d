"""Asking the OpenID provider who someone is, through Authlib.

Nothing is stored between the two halves, so any API process can finish what another began. The browser keeps a random
`attempt`, and the state, the nonce and PKCE's verifier are all derived from that with a key of the home's.
"""

import asyncio
import hmac
import logging
import secrets
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

from ...engine.errors import Forbidden, Refused
from ...settings import Oidc

logger = logging.getLogger(__name__)

_ATTEMPT_SECONDS = 1800
_METADATA_SECONDS = 600


class ProviderFailed(Refused):
    http_status = 502


@dataclass(frozen=True)
class Account:
    """What the provider says of someone."""

    subject: str
    email: str
    is_verified: bool
    name: str
    groups: list[str]


class Begun(NamedTuple):
    url: str
    state: str
    attempt: str


def _derived(key: str, attempt: str, purpose: str) -> str:
    return hmac.new(key.encode(), f"oidc {purpose} {attempt}".encode(), "sha256").hexdigest()


async def begin(oidc: Oidc, key: str, redirect_uri: str, *, choose_account: bool) -> Begun:
    attempt = f"{int(time.time())}.{secrets.token_urlsafe(32)}"
    with _explained(oidc):
        client, metadata = await _connect(oidc)
        # Some providers refuse a scope that they do not know, and others give no groups without it.
        scope = "openid email profile" + (" groups" if "groups" in metadata.get("scopes_supported", ()) else "")
        asked = {name: _derived(key, attempt, name) for name in ("state", "nonce", "code_verifier")}
        more = {"prompt": "login"} if choose_account else {}
        made = await client.create_authorization_url(redirect_uri, scope=scope, **asked, **more)
    return Begun(made["url"], asked["state"], attempt)


async def finish(oidc: Oidc, key: str, redirect_uri: str, attempt: str, state: str, code: str) -> Account:
    if not hmac.compare_digest(state.encode(), _derived(key, attempt, "state").encode()):
        raise Forbidden("This sign-in was not begun in this browser. Sign in again.")
    if int(attempt.partition(".")[0]) + _ATTEMPT_SECONDS < time.time():
        raise Forbidden("This sign-in has expired. Sign in again.")
    with _explained(oidc):
        client, metadata = await _connect(oidc)
        verifier = _derived(key, attempt, "code_verifier")
        token = await client.fetch_access_token(redirect_uri, code=code, code_verifier=verifier)
        for_us = {"aud": {"essential": True, "value": oidc.client_id}}
        if not (claims := await client.parse_id_token(token, _derived(key, attempt, "nonce"), for_us)):
            raise ValueError("it gave no ID token")
        more: Mapping[str, Any] = {}
        if metadata.get("userinfo_endpoint") and not {"email", "email_verified", oidc.groups_claim} <= claims.keys():
            more = await client.userinfo(token={**token, "userinfo": claims})
    return _account(claims, more, oidc.groups_claim)


def _account(claims: Mapping[str, Any], more: Mapping[str, Any], groups_claim: str) -> Account:
    both = {**more, **claims}
    email, groups = str(both.get("email") or ""), both.get(groups_claim) or []
    # The word that an address is verified counts only beside that very address.
    is_verified = any(
        one.get("email") == email and one.get("email_verified") in (True, "true") for one in (claims, more)
    )
    names = [name for name in (groups if isinstance(groups, list) else [groups]) if isinstance(name, str)]
    return Account(str(claims["sub"]), email, is_verified, str(both.get("name") or ""), names)


async def _connect(oidc: Oidc) -> tuple[Any, Mapping[str, Any]]:
    client = await asyncio.to_thread(_client, oidc, time.monotonic() // _METADATA_SECONDS)
    metadata = await client.load_server_metadata()
    if str(metadata.get("issuer")).rstrip("/") != oidc.issuer:
        raise ValueError(f"it calls itself {metadata.get('issuer')!r}, which STEPWELL_OIDC_ISSUER must match")
    takes_basic = "client_secret_basic" in metadata.get(
        "token_endpoint_auth_methods_supported", ["client_secret_basic"]
    )
    method = "none" if not oidc.client_secret else "client_secret_basic" if takes_basic else "client_secret_post"
    client.client_kwargs["token_endpoint_auth_method"] = method
    return client, metadata


@lru_cache(maxsize=1)
def _client(oidc: Oidc, period: float) -> Any:
    """It keeps the provider's metadata and keys, so each period has a new one."""
    from authlib.integrations.starlette_client import OAuth

    return OAuth().register(
        "provider",
        client_id=oidc.client_id,
        client_secret=oidc.client_secret or None,
        server_metadata_url=f"{oidc.issuer}/.well-known/openid-configuration",
        client_kwargs={"code_challenge_method": "S256", "timeout": 15, "trust_env": oidc.issuer.startswith("https:")},
    )


@contextmanager
def _explained(oidc: Oidc) -> Iterator[None]:
    from authlib.common.errors import AuthlibBaseError
    from httpx2 import HTTPError

    try:
        yield
    except (AuthlibBaseError, HTTPError, ValueError, RuntimeError) as error:
        kind = getattr(error, "error", None)
        if kind == "invalid_grant":
            raise Forbidden("The provider's code is wrong, has been used or has expired. Sign in again.") from None
        cause = str(error).partition("\n")[0] or type(error).__name__
        if kind == "invalid_client":
            cause += ". Check STEPWELL_OIDC_CLIENT_ID and STEPWELL_OIDC_CLIENT_SECRET"
        logger.warning("Signing in through %s failed: %s", oidc.issuer, cause)
        raise ProviderFailed(f"Signing in through {oidc.issuer} failed: {cause}.") from None
