"""The HTTP proxy through which a sandbox with a network of its own reaches the hosts on its list."""

import asyncio
import base64
import socket
import ssl
import urllib.request
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, partial
from http import HTTPStatus
from typing import NamedTuple
from urllib.parse import SplitResult, unquote, urlsplit

import h11

from ...control.outages import retry_while_down
from ...control.shortages import cause_of_no_connection
from ...engine.hosts import DEFAULTS, WEB_PORTS, HostRule, address_in, host_name
from .listeners import LOOPBACK, Handler

_BLOCK = 64 * 1024
_CONNECT_SECONDS = 30
_FOR_EACH_ADDRESS_SECONDS = 5
_MOST_NOTES = 20
_FIRST_UNPRIVILEGED_PORT = 1024
_FOR_THE_PROXY_ALONE = (b"host", b"connection", b"keep-alive", b"proxy-connection", b"proxy-authorization", b"upgrade")


class _TurnedAway(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class _Target(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return str(HostRule(self.host, str(self.port)))


class _Stream(NamedTuple):
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter


class HostProxy:
    def __init__(
        self, rules: Sequence[HostRule], is_closed: Callable[[str, int], bool], note: Callable[[str], None]
    ) -> None:
        """`is_closed` may block."""
        self._rules, self._is_closed, self._write_note = rules, is_closed, note
        self._noted: set[str] = set()

    def forwarded_ports(self) -> dict[int, Handler]:
        """Programs ask no proxy for loopback, so a port of the host's that is listed gets the same port inside."""
        local = (rule for rule in self._rules if rule.host in ("localhost", LOOPBACK) and rule.port.isdecimal())
        targets = (_Target(rule.host, int(rule.port)) for rule in local)
        return {one.port: self._forwarding(one) for one in targets if one.port >= _FIRST_UNPRIVILEGED_PORT}

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """One request, which is a CONNECT or plain HTTP."""
        client, parser = _Stream(reader, writer), h11.Connection(h11.SERVER)
        try:
            if isinstance(request := await _next_event(parser, reader), h11.Request):
                await (self._tunnel if request.method == b"CONNECT" else self._plain)(client, parser, request)
        except h11.ProtocolError:
            writer.write(_answer(400, "The sandbox's proxy takes HTTP/1.1."))
        except _TurnedAway as refusal:
            self._note(str(refusal))
            writer.write(_answer(refusal.status, str(refusal)))

    def _forwarding(self, target: _Target) -> Handler:
        async def forward(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            try:
                await _join(_Stream(reader, writer), await self._connect(target, None))
            except _TurnedAway as refusal:
                self._note(str(refusal))

        return forward

    async def _tunnel(self, client: _Stream, parser: h11.Connection, request: h11.Request) -> None:
        target, _ = _target_of(f"https://{request.target.decode()}", "https")
        server = await self._connect(target, upstream := _upstream_proxy("https", target))
        try:
            if upstream:
                await _ask_for_tunnel(server, upstream, target)
            client.writer.write(b"HTTP/1.1 200 Connection established\r\n\r\n")
            server.writer.write(parser.trailing_data[0])
            await _join(client, server)
        finally:
            server.writer.transport.abort()

    async def _plain(self, client: _Stream, parser: h11.Connection, request: h11.Request) -> None:
        """Passes on this request and no byte more: to an upstream proxy, a second one could name any host."""
        target, url = _target_of(request.target.decode(), "http")
        upstream, place = _upstream_proxy("http", target), str(target).removesuffix(":80")
        path = (url.path or "/") + (f"?{url.query}" if url.query else "")
        headers = [one for one in request.headers.raw_items() if one[0].lower() not in _FOR_THE_PROXY_ALONE]
        if any(name == b"transfer-encoding" for name, _ in request.headers):
            headers = [one for one in headers if one[0].lower() != b"content-length"]
        headers = [(b"Host", place.encode()), *headers, (b"Connection", b"close"), *_login(upstream)]
        sender = h11.Connection(h11.CLIENT)
        onward = h11.Request(
            method=request.method, target=f"http://{place}{path}" if upstream else path, headers=headers
        )
        server = await self._connect(target, upstream)

        async def send() -> None:
            event: h11.Event = onward
            while isinstance(event, h11.Request | h11.Data | h11.EndOfMessage):
                server.writer.write(sender.send(event) or b"")
                await server.writer.drain()
                if isinstance(event, h11.EndOfMessage):
                    return
                event = await _next_event(parser, client.reader)

        sending = asyncio.create_task(send())
        try:
            await _copy(server.reader, client.writer)
        finally:
            server.writer.transport.abort()
            sending.cancel()
            await asyncio.gather(sending, return_exceptions=True)

    async def _connect(self, target: _Target, upstream: SplitResult | None) -> _Stream:
        return await retry_while_down(partial(self._try_to_connect, target, upstream), say=self._note)

    async def _try_to_connect(self, target: _Target, upstream: SplitResult | None) -> _Stream:
        """To the very address that was checked, or else to the upstream proxy."""
        if not (rules := [rule for rule in self._rules if rule.matches(*target)]):
            entry = HostRule(target.host, "" if target.port in WEB_PORTS else str(target.port))
            remedy = f'To allow it, the owner adds it to `allowHosts`, as in [{DEFAULTS}, "{entry}"].'
            raise _TurnedAway(403, f"The sandbox turned away {target}. {remedy}")
        if await asyncio.to_thread(self._is_closed, *target):
            cause = "no list opens a port of Temporal's, or one behind which Stepwell's own data lies open"
            raise _TurnedAway(403, f"The sandbox turned away {target}: {cause}.")
        try:
            async with asyncio.timeout(_CONNECT_SECONDS):
                addresses = await _addresses(target, rules, needed=not upstream)
                return await (_open_upstream(upstream) if upstream else _open_first(addresses, target.port))
        except (OSError, ValueError) as error:
            way = " through the worker's own proxy" if upstream else ""
            cause = str(error) or f"no answer in {_CONNECT_SECONDS} s"
            raise _TurnedAway(502, f"The worker could not reach {target}{way}: {cause}.") from cause_of_no_connection(
                error
            )

    def _note(self, text: str) -> None:
        if text not in self._noted and len(self._noted) <= _MOST_NOTES:
            self._noted.add(text)
            self._write_note(text if len(self._noted) <= _MOST_NOTES else "Further hosts that fail are not logged.")


def _target_of(text: str, scheme: str) -> tuple[_Target, SplitResult]:
    with suppress(ValueError):
        if (url := urlsplit(text)).scheme == scheme:
            return _Target(host_name(url.hostname or ""), url.port or (443 if scheme == "https" else 80)), url
    raise _TurnedAway(400, "The sandbox turned away a request: its proxy takes CONNECT, or a whole http:// address.")


async def _addresses(target: _Target, rules: Sequence[HostRule], *, needed: bool) -> list[str]:
    """Behind an upstream proxy, the worker may know no outside names."""
    try:
        found = await asyncio.get_running_loop().getaddrinfo(*target, type=socket.SOCK_STREAM)
    except OSError as error:
        if needed or cause_of_no_connection(error):
            raise
        return []
    addresses = list(filter(None, dict.fromkeys(address_in(str(one[4][0])) for one in found)))
    if not all(any(rule.may_lead_to(address) for rule in rules) for address in addresses):
        remedy = "To allow it, the owner names it in full in `allowHosts`."
        raise _TurnedAway(403, f"The sandbox turned away {target}: no wildcard leads to a local address. {remedy}")
    return list(map(str, addresses))


async def _open_first(addresses: list[str], port: int) -> _Stream:
    for address in addresses[:-1]:
        with suppress(OSError):
            async with asyncio.timeout(_FOR_EACH_ADDRESS_SECONDS):
                return _Stream(*await asyncio.open_connection(address, port))
    return _Stream(*await asyncio.open_connection(addresses[-1], port))


def _upstream_proxy(scheme: str, target: _Target) -> SplitResult | None:
    """The worker's own, from HTTPS_PROXY and its like."""
    proxies = urllib.request.getproxies_environment()
    address = (proxies.get(scheme) or proxies.get("all") or "").strip()
    if not address or target.host in ("localhost", LOOPBACK, "::1"):
        return None
    if urllib.request.proxy_bypass_environment(str(target), proxies):  # type: ignore[attr-defined]
        return None
    with suppress(ValueError):
        url = urlsplit(address if "://" in address else f"http://{address}")
        if url.scheme in ("http", "https") and url.hostname:
            return url
    raise _TurnedAway(502, f"The worker's own proxy for {scheme} is no http:// or https:// address, so it is no use.")


async def _open_upstream(proxy: SplitResult) -> _Stream:
    tls = await asyncio.to_thread(_tls) if proxy.scheme == "https" else None
    return _Stream(*await asyncio.open_connection(proxy.hostname, proxy.port or (443 if tls else 80), ssl=tls))


@cache
def _tls() -> ssl.SSLContext:
    return ssl.create_default_context()


def _login(proxy: SplitResult | None) -> list[tuple[bytes, bytes]]:
    if not proxy or proxy.username is None:
        return []
    login = f"{unquote(proxy.username)}:{unquote(proxy.password or '')}".encode()
    return [(b"Proxy-Authorization", b"Basic " + base64.b64encode(login))]


async def _ask_for_tunnel(server: _Stream, proxy: SplitResult, target: _Target) -> None:
    place, status = str(target).encode(), "no answer"
    request = h11.Request(method="CONNECT", target=place, headers=[(b"Host", place), *_login(proxy)])
    server.writer.write(h11.Connection(h11.CLIENT).send(request))
    with suppress(OSError, asyncio.IncompleteReadError, asyncio.LimitOverrunError, IndexError, ValueError):
        async with asyncio.timeout(_CONNECT_SECONDS):
            head = await server.reader.readuntil(b"\r\n\r\n")
        status = f"status {int(head.split()[1])}"
    if status != "status 200":
        raise _TurnedAway(502, f"The worker's own proxy gave {status} for {target}.")


async def _next_event(parser: h11.Connection, reader: asyncio.StreamReader) -> h11.Event:
    while (event := parser.next_event()) is h11.NEED_DATA:
        parser.receive_data(await reader.read(_BLOCK))
    return event if isinstance(event, h11.Event) else h11.ConnectionClosed()


async def _copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    while (data := await reader.read(_BLOCK)) and not writer.is_closing():
        writer.write(data)
        await writer.drain()


async def _join(client: _Stream, server: _Stream) -> None:
    """Until the server has no more to say. The client may end its half first, and still be answered."""

    async def send() -> None:
        try:
            await _copy(client.reader, server.writer)
            server.writer.write_eof()
        except (OSError, RuntimeError):
            server.writer.transport.abort()

    sending = asyncio.create_task(send())
    try:
        await _copy(server.reader, client.writer)
    finally:
        sending.cancel()
        server.writer.transport.abort()


def _answer(status: int, message: str) -> bytes:
    body = f"{message}\n".encode()
    head = f"HTTP/1.1 {status} {HTTPStatus(status).phrase}\r\nContent-Type: text/plain\r\nConnection: close\r\n"
    return f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body
