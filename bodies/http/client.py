"""Sends one step's request: pooling, redirects, and what a broken connection means."""

import asyncio
import logging
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import cache, partial
from http.cookiejar import CookieJar, DefaultCookiePolicy

import httpx2

from ...activities.processes.ports import closed_ports
from ...control.outages import Say, retry_while_down
from ...control.shortages import cause_of_no_connection
from ...engine.errors import OutcomeUnknown, StepError
from ...settings import Settings
from .responses import decode_body
from .transfers import Upload

CONNECT_SECONDS = 30.0
SILENCE_SECONDS = 300.0
_REDIRECTS = 10
_DEFAULT_HEADERS = {"User-Agent": "stepwell", "Accept": "*/*", "Accept-Encoding": "gzip, deflate"}

_clients: dict[tuple[asyncio.AbstractEventLoop, bool], httpx2.AsyncClient] = {}

# At INFO it logs each URL whole, with any key in its query.
logging.getLogger("httpx2").setLevel(logging.WARNING)


async def _refuse_closed_ports(request: httpx2.Request) -> None:
    """For an address in a secret or a record, which others than the owner can write, and no service has there."""
    port = request.url.port
    if port and port in await asyncio.to_thread(lambda: closed_ports(Settings.from_environment())):
        cause = "which is Temporal's or otherwise closed to all but the owner's own steps"
        raise StepError(f"the address has the port {port}, {cause}. Put that service on another port", retry=False)


class Exchange:
    """A request and the redirects that follow from it. `check` may refuse each, just before it is sent."""

    def __init__(
        self,
        method: str,
        url: str,
        headers: dict[str, str],
        content: bytes | Upload | None,
        *,
        show_path: bool,
        check: Callable[[httpx2.Request], Awaitable[None]] = _refuse_closed_ports,
        say: Say | None = None,
    ) -> None:
        self._check, self._say = check, say
        try:
            merged = httpx2.Headers(_DEFAULT_HEADERS, encoding="utf-8")
            merged.update(httpx2.Headers(headers, encoding="utf-8"))
            if isinstance(content, Upload):
                merged["Content-Length"] = str(content.size)
            self._request = httpx2.Request(method, url, headers=merged, content=content)
            if isinstance(content, Upload):
                # httpx2 has wrapped it as something that can be read only once.
                self._request.stream = content
        except (httpx2.InvalidURL, ValueError):
            raise StepError("the URL is not valid: check its host, its port and its length", retry=False) from None
        self.url = target = self._request.url
        if not _is_web(target):
            raise StepError("the URL must start with http:// or https://, a host and a valid port", retry=False)
        path = target.raw_path.partition(b"?")[0].decode() if show_path else ""
        self.label = f"{method} {target.scheme}://{target.netloc.decode()}{path if len(path) <= 200 else ''}"
        """Names the request in an error, without its query or user."""
        self._has_content = bool(content)
        self.was_sent = False
        self._connected = False

    @asynccontextmanager
    async def response(self, *, idempotent: bool, patient: bool, final: list[int]) -> AsyncIterator[httpx2.Response]:
        """The last response, unread. A redirect whose status is in `final` is not followed."""
        timeout = httpx2.Timeout(None if patient else SILENCE_SECONDS, connect=CONNECT_SECONDS)
        request = self._request
        try:
            for _ in range(_REDIRECTS + 1):
                request.extensions = {"timeout": timeout.as_dict(), "trace": self._trace}
                response = await retry_while_down(partial(self._try, request, idempotent=idempotent), say=self._say)
                try:
                    if response.next_request is None or response.status_code in final:
                        yield response
                        return
                    request = self._redirected(request, response.next_request, response.status_code)
                finally:
                    await response.aclose()
        except httpx2.DecodingError as error:
            raise StepError(f"{self.label}: cannot decompress the response: {error}", retry=idempotent) from None
        except (httpx2.RequestError, ssl.SSLError) as error:
            cause = _cause(error)
            if self.was_sent:
                raise OutcomeUnknown(f"{self.label} was sent, but no whole answer came: {cause}") from None
            raise StepError(f"{self.label}: cannot connect: {cause}") from None
        raise StepError(f"{self.label} was redirected more than {_REDIRECTS} times", retry=False)

    async def _try(self, request: httpx2.Request, *, idempotent: bool) -> httpx2.Response:
        await self._check(request)
        try:
            return await self._send(request, idempotent=idempotent)
        except httpx2.ConnectError as error:
            if cause := cause_of_no_connection(error):
                raise StepError(f"{self.label}: cannot connect") from cause
            raise

    async def _send(self, request: httpx2.Request, *, idempotent: bool) -> httpx2.Response:
        # A server may close an idle connection just as it is used again, and nobody can tell whether it read the
        # request. So what must not be repeated gets a new connection, and anything else a second try on one.
        if idempotent:
            self._connected = False
            try:
                return await (await _client(pooled=True)).send(request, stream=True)
            except (httpx2.ReadError, httpx2.WriteError, httpx2.RemoteProtocolError):
                if self._connected:
                    raise
        request.headers["Connection"] = "close"
        return await (await _client(pooled=False)).send(request, stream=True)

    async def _trace(self, event: str, details: dict[str, httpx2.Request]) -> None:
        if event.endswith("connect_tcp.started"):
            self._connected = True
        elif event.endswith("send_request_headers.started") and details["request"].method != b"CONNECT":  # type: ignore[comparison-overlap]
            self.was_sent = True

    def _redirected(self, request: httpx2.Request, following: httpx2.Request, status: int) -> httpx2.Request:
        old, new = request.url, following.url
        if not _is_web(new):
            raise self._not_followed(status, "it does not lead to an http or https URL")
        if following.method != request.method:
            if status == 301 or (status == 302 and request.method != "POST"):
                raise self._not_followed(status, f"it would turn the {request.method} into a GET")
            self._has_content = False
        if keeps_headers(old, new):
            if "Cookie" in request.headers:
                following.headers["Cookie"] = request.headers["Cookie"]
            return following
        if self._has_content:
            raise self._not_followed(status, f"it would send the request's body to {new.netloc.decode()}")
        return httpx2.Request(following.method, new, headers=_DEFAULT_HEADERS)

    def _not_followed(self, status: int, reason: str) -> StepError:
        message = f"{self.label} answered {status}, a redirect that is not followed because {reason}"
        return StepError(f"{message}. Use the final URL, or list {status} in `okStatuses`", retry=False)


def keeps_headers(old: httpx2.URL, new: httpx2.URL) -> bool:
    """Whether what was meant for one may go to the other."""
    upgraded = (old.scheme, new.scheme, old.host, old.port, new.port) == ("http", "https", new.host, None, None)
    return upgraded or old.origin == new.origin


def _is_web(url: httpx2.URL) -> bool:
    return url.scheme in ("http", "https") and bool(url.host) and 0 <= (url.port or 0) < 2**16


def _cause(error: BaseException) -> str:
    if isinstance(error, httpx2.TimeoutException):
        return "it timed out"
    root = error
    while deeper := root.__cause__ or root.__context__:
        root = deeper
    if isinstance(root, ConnectionRefusedError):
        return "the connection was refused"
    return str(error) or "the connection broke"


@cache
def _tls() -> ssl.SSLContext:
    return httpx2.create_ssl_context()


def _new_client(pooled: bool) -> httpx2.AsyncClient:
    return httpx2.AsyncClient(
        verify=_tls(),
        event_hooks={"response": [decode_body]},
        cookies=CookieJar(DefaultCookiePolicy(allowed_domains=())),
        limits=httpx2.Limits(max_connections=None, max_keepalive_connections=64 if pooled else 0),
    )


async def _client(*, pooled: bool) -> httpx2.AsyncClient:
    key = asyncio.get_running_loop(), pooled
    if key not in _clients:
        for closed in [other for other in _clients if other[0].is_closed()]:
            del _clients[closed]
        _clients.setdefault(key, await asyncio.to_thread(_new_client, pooled))
    return _clients[key]
