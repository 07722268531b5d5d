"""OAuth consent: the address that a person is sent to, and what comes back from it.

The code is taken only in a request by whoever began. So a link that is passed on connects nobody's account, and the
browser, or a command on any machine, can finish.
"""

import base64
import hashlib
import secrets
import time
from dataclasses import dataclass, field
from typing import Literal
from urllib.parse import parse_qsl, quote, urlencode, urlsplit

import msgspec
import sqlalchemy
from typing_extensions import TypedDict

from ....activities.cancellation import to_the_end
from ....control.access import audit
from ....control.callers import Caller
from ....control.services import Services
from ....engine import jsondata
from ....engine.durations import iso
from ....engine.errors import Conflict, Forbidden, NotFound, Refused, StepError
from ....engine.jsondata import Json, as_text
from ....engine.masking.masker import Masker
from .. import connection_tables as tables
from ..browsing.calls import sentence
from ..connection_tables import ConsentRow
from ..node.connections import PROBLEM_CHARS
from ..node.oauth import granted
from .fields import NewConnection
from .service import ConnectionTest, Target, TestedConnection, store_connection, test_stored, tested

CALLBACK = "/connections/callback"
CONSENT_SECONDS = 600
_FINISH_SECONDS = 180
"""How long past its expiry one that is being finished may still end."""
_AGAIN = "Add the connection again."


class BegunConsent(TypedDict):
    id: str
    url: str
    """To open in a browser."""
    redirectUri: str
    expiresAt: str


class ConsentView(TypedDict):
    name: str
    status: Literal["waiting", "done", "failed"]
    problem: str | None


@dataclass(frozen=True)
class _Pending:
    target: Target
    value: dict[str, Json] = field(repr=False)
    grant: dict[str, str] = field(repr=False)


def _filled(text: str, props: dict[str, Json]) -> str:
    for name, value in props.items():
        text = text.replace(f"{{{name}}}", as_text(value))
    return text


def _web_address(address: str, what: str) -> str:
    try:
        parts = urlsplit(address)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and address.isprintable():
            return address
    except ValueError:
        pass
    raise Refused(f"{what} is not an http or https address.")


def oauth_value(auth: dict[str, Json], fields: dict[str, Json], given: NewConnection) -> dict[str, Json]:
    """The connection before it has a token."""
    client: dict[str, Json] = {key: fields[key] for key in ("client_id", "client_secret") if key in fields}
    props = {key: item for key, item in fields.items() if key not in client}
    scopes = (auth.get("scope") or ()) if given.scopes is None else given.scopes
    value: dict[str, Json] = {
        "type": "OAUTH2",
        **client,
        "token_url": _web_address(_filled(str(auth.get("tokenUrl")), props), "The piece's token address"),
        "authorization_method": auth.get("authorizationMethod") or "BODY",
        "scope": _filled(" ".join(scopes), props),
        "props": props,
    }
    value |= {} if given.scopes is None else {"scopes": given.scopes}
    grants = str(auth.get("grantType"))
    if given.client_credentials and "client_credentials" not in grants:
        raise Refused("This piece signs in by consent, and offers no client credentials grant.")
    is_own_account = given.client_credentials or grants == "client_credentials"
    return value | ({"grant_type": "client_credentials"} if is_own_account else {})


async def begin_consent(
    services: Services,
    caller: Caller,
    target: Target,
    auth: dict[str, Json],
    value: dict[str, Json],
    *,
    redirect_uri: str,
    pkce: bool,
) -> BegunConsent:
    # One address serves all workspaces, so the page there reads the workspace from the state.
    state = f"{caller.workspace}.{secrets.token_urlsafe(32)}"
    grant = {"grant_type": "authorization_code", "redirect_uri": _web_address(redirect_uri, "The redirect URI")}
    address = urlsplit(_web_address(_filled(str(auth.get("authUrl")), value["props"]), "The piece's consent address"))
    # Several services give a refresh token only when they are asked with the first two.
    query = {"access_type": "offline", "prompt": auth.get("prompt") or "consent"} | dict(parse_qsl(address.query))
    query |= {key: _filled(as_text(item), value["props"]) for key, item in (auth.get("extra") or {}).items()}
    if query["prompt"] == "omit":
        del query["prompt"]
    query |= {"response_type": "code", "client_id": value["client_id"], "redirect_uri": redirect_uri, "state": state}
    query |= {"scope": value["scope"]} if value["scope"] else {}
    if pkce:
        grant["code_verifier"] = verifier = secrets.token_urlsafe(48)
        digest = base64.urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest()).decode().rstrip("=")
        method, challenge = ("plain", verifier) if auth.get("pkceMethod") == "plain" else ("S256", digest)
        query |= {"code_challenge": challenge, "code_challenge_method": method}
    sealed = services.vault.seal(msgspec.json.encode(_Pending(target, value, grant)))
    row = ConsentRow(
        _id_of(state), caller.workspace, caller.identity, target.name, time.time() + CONSENT_SECONDS, sealed
    )

    def begin(store: sqlalchemy.Connection) -> None:
        tables.add_consent(store, row, forget_before=time.time() - _FINISH_SECONDS)
        audit.record(store, caller, "begin_consent", f"connections/{target.name}", piece=target.piece)

    await services.transact(begin)
    url = address._replace(query=urlencode(query, quote_via=quote)).geturl()
    return {"id": row.id, "url": url, "redirectUri": redirect_uri, "expiresAt": iso(row.expires_at)}


def _id_of(state: str) -> str:
    return hashlib.sha256(state.encode()).hexdigest()


def _own_consent(store: sqlalchemy.Connection, caller: Caller, consent_id: str, *, lock: bool = False) -> ConsentRow:
    if not (row := tables.consent_of(store, caller.workspace, consent_id, lock=lock)):
        raise NotFound(f"This sign-in was not begun in this workspace, or has expired. {_AGAIN}")
    if row.begun_by != caller.identity:
        raise Forbidden("This sign-in was begun by someone else, and only they can finish it.")
    return row


def consent_view(store: sqlalchemy.Connection, caller: Caller, consent_id: str) -> ConsentView:
    row = _own_consent(store, caller, consent_id)
    if row.is_done:
        return {"name": row.name, "status": "done", "problem": None}
    has_expired = time.time() > row.expires_at + (0 if row.sealed else _FINISH_SECONDS)
    problem = row.problem or (f"This sign-in has expired. {_AGAIN}" if has_expired else None)
    return {"name": row.name, "status": "failed" if problem else "waiting", "problem": problem}


def _take(store: sqlalchemy.Connection, caller: Caller, consent_id: str) -> bytes:
    row = _own_consent(store, caller, consent_id, lock=True)
    if row.sealed is None:
        raise Conflict("This sign-in has been used already.")
    if time.time() > row.expires_at:
        raise Conflict(f"This sign-in has expired. {_AGAIN}")
    tables.change_consent(store, consent_id, sealed=None)
    return row.sealed


async def finish_consent(services: Services, caller: Caller, address: str) -> TestedConnection:
    """`address` is where the service sent the browser."""
    answer = dict(parse_qsl(address.strip().partition("?")[2].partition("#")[0]))
    if "state" not in answer or not answer.keys() & {"code", "error"}:
        raise Refused("That is not the address that the service sent you back to, which has a `code` and a `state`.")
    # A code is good once, so what it gets must be stored even if the caller has gone.
    return await to_the_end(_finish(services, caller, _id_of(answer["state"]), answer))


async def _finish(services: Services, caller: Caller, consent_id: str, answer: dict[str, str]) -> TestedConnection:
    sealed = await services.database.write(_take, caller, consent_id)
    pending = msgspec.json.decode(services.vault.open(sealed), type=_Pending)
    name = pending.target.name
    try:
        text = await _exchanged(pending, answer)
        await services.transact(store_connection, services, caller, pending.target, text)
    except Refused as error:
        await services.database.write(tables.change_consent, consent_id, problem=str(error))
        raise
    try:
        return await test_stored(services, caller, name, renew=False)
    except Refused as error:
        return await tested(services, caller, name, ConnectionTest(passed=None, message=f"It was not tested. {error}"))
    finally:
        await services.database.write(tables.change_consent, consent_id, is_done=True)


async def _exchanged(pending: _Pending, answer: dict[str, str]) -> str:
    if "error" in answer:
        said = f"{answer['error']} {answer.get('error_description', '')}".replace("\0", "")
        raise Refused(sentence(f"The service did not give its consent: {said[:PROBLEM_CHARS]}"))
    return await first_token(pending.value, pending.grant | {"code": answer["code"]})


async def first_token(value: dict[str, Json], grant: dict[str, str]) -> str:
    """The connection, as it is stored."""
    try:
        return jsondata.encode(await granted(value, grant)).decode()
    except StepError as error:
        private = [value.get("client_secret"), grant.get("code"), grant.get("code_verifier")]
        said = Masker(filter(None, private)).text(str(error)).replace("\0", "")
        raise Refused(sentence(f"Signing in failed: {said[:PROBLEM_CHARS]}")) from None
