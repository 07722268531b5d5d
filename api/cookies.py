"""What a request must show before its cookie counts: our host, our page and the session's proof."""

import hashlib
import ipaddress
from urllib.parse import urlsplit

from fastapi import Request

from ..control.access.tokens import session_holder
from ..control.callers import Caller
from ..control.services import Services
from ..engine.errors import Forbidden

_PROOF_HEADER = "x-stepwell-proof"


def cookie_name(services: Services) -> str:
    """A browser keeps cookies by host alone, so two homes on one machine need a name each."""
    return f"stepwell_{hashlib.sha256(b'cookie ' + services.admin_token.encode()).hexdigest()[:8]}"


def require_own_page(request: Request) -> None:
    public = urlsplit(request.app.state.services.settings.public_url or "")
    name = request.url.hostname or ""
    # Whoever owns another name can point it at this machine; nobody can do that with an address.
    if name not in ("localhost", public.hostname) and not _is_address(name):
        raise Forbidden(f"Stepwell does not know itself as '{name}'. Set STEPWELL_PUBLIC_URL to the address in use.")
    # Browsers send Sec-Fetch-Site only over HTTPS and to loopback.
    if site := request.headers.get("sec-fetch-site"):
        is_own = site in ("same-origin", "none")
    else:
        origin = request.headers.get("origin")
        is_own = origin is None or origin.partition("://")[2] in (request.url.netloc, public.netloc.lower() or None)
    if not is_own:
        raise Forbidden("A session is good only for requests from Stepwell's own pages.")


async def session_caller(request: Request) -> Caller | None:
    services: Services = request.app.state.services
    if not (cookie := request.cookies.get(cookie_name(services))):
        return None
    require_own_page(request)
    # A link that downloads can send no header. Without the cookie, its proof is of no use to whoever sees the address.
    in_link = request.query_params.get("proof", "") if request.method == "GET" else ""
    return await services.database.read(
        session_holder, services.admin_token, cookie, request.headers.get(_PROOF_HEADER, in_link)
    )


def _is_address(name: str) -> bool:
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return True
