"""Sends a message, and tells from what crossed the network whether it arrived, did not, or may have.

Apprise has no hook for its transport. So the places where `requests` and `smtplib` hand a message over are wrapped,
once. Outside a delivery's own thread the wrappers do nothing.
"""

import re
import smtplib
import ssl
import threading
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from functools import cache, partial
from typing import Any
from urllib.parse import urlsplit

import requests
from urllib3.exceptions import ConnectTimeoutError, HTTPError, ProxyError

from ...activities.excerpts import head
from ...control.apprise_watch import Watch, causes, in_words
from ...control.mail import mail_failure
from ...engine.errors import OutcomeUnknown, StepError
from ...engine.limits import MB
from ..http.responses import may_pass, seconds_to_wait
from .composing import Attachment
from .services import Destination

_ANSWER_BYTES = 10 * MB
_EXCERPT_CHARS = 500
_LONGEST_PAUSE_SECONDS = 30
_SAYS_NO = re.compile(rb'\s*\{\s*"ok"\s*:\s*false')
"""How Slack refuses, with the status 200."""

_current: ContextVar["Delivery | None"] = ContextVar("delivery", default=None)
_wrapping = threading.Lock()


class Delivery:
    def __init__(self, destination: Destination, check_port: Callable[[int], None], *, repeatable: bool) -> None:
        self._destination, self._check_port, self._repeatable = destination, check_port, repeatable
        self._taken = 0
        """Requests and mails that were accepted."""
        self._failures: list[StepError] = []

    def make(self, calls: Sequence[dict[str, Any]], files: Sequence[Attachment], say: Callable[[str], object]) -> None:
        service, name = self._destination.service, self._destination.name
        with _wrapping:
            _wrap_transports()
        service.throttle = partial(self._pause, service.throttle)
        token = _current.set(self)
        try:
            for done, call in enumerate(calls):
                taken, self._failures = self._taken, []
                with Watch() as watch:
                    is_sent = self._send(call, watch)
                if not is_sent:
                    raise self._failure(watch, f"{done} of {len(calls)} parts" if done else "", self._taken > taken)
                for warning in watch.warnings:
                    say(f"{name}: {self._destination.hide(warning)}")
        finally:
            _current.reset(token)
        if left_out := [str(file.name) for file in files if len(file) and not file.was_read]:
            raise StepError(f"the message was sent, but {name} does not take {', '.join(left_out)}", retry=False)

    def _send(self, call: dict[str, Any], watch: Watch) -> bool:
        try:
            return bool(self._destination.service.send(**call))
        except StepError as error:
            self._failures.append(error)
        except Exception as error:
            # Its own words and traceback may show the URL.
            watch.warnings.append(f"{type(error).__name__}: {error}")
        return False

    def _failure(self, watch: Watch, parts_sent: str, is_partly_sent: bool) -> StepError:
        destination = self._destination
        unknown = next((one for one in self._failures if isinstance(one, OutcomeUnknown)), None)
        if unknown or self._failures:
            error = unknown or self._failures[-1]
        elif destination.is_smtp and watch.errors:
            error = mail_failure(destination.service, watch.errors[0], destination.hide)
        else:
            words = destination.hide(watch.warnings[0]) if watch.warnings else "no reason is known"
            # With no refusal seen, a request that went through may have been the message.
            is_open = not destination.is_watched or (is_partly_sent and not destination.is_smtp)
            error = (OutcomeUnknown if is_open else StepError)(f"{destination.name} failed: {words}", retry=is_open)
        if isinstance(error, OutcomeUnknown):
            return OutcomeUnknown(f"{error}. The message may have arrived", retry_after=error.retry_after)
        if not self._taken:
            error.did_nothing = True
            return error
        already = (
            f"{parts_sent} had been sent" if parts_sent else "A part of it, or some recipients' copies, may be out"
        )
        return StepError(f"{error}. {already}", retry=error.retry and self._repeatable, retry_after=error.retry_after)

    def _pause(self, throttle: Callable[..., None], last_io: object = None, wait: float | None = None) -> None:
        """Apprise would sleep for as long as a server asks, and no cancel ends a sleep."""
        if wait and wait > _LONGEST_PAUSE_SECONDS:
            raise StepError(f"{self._destination.name} limits the rate, and asks for {wait:.0f} s", retry_after=wait)
        throttle(last_io=last_io, wait=wait)

    def hand_over_mail(self, data: Callable[[], tuple[int, bytes]]) -> tuple[int, bytes]:
        try:
            answer = data()
        except smtplib.SMTPResponseException:
            raise
        except OSError as error:
            service = self._destination.service
            server = f"the mail server {service.smtp_host}:{service.port}"
            raise OutcomeUnknown(f"{server} was sent the mail, but gave no answer: {in_words(error)}") from None
        self._taken += answer[0] == 250
        return answer

    def exchange(self, request: requests.PreparedRequest, send: Callable[[], requests.Response]) -> requests.Response:
        hide, url = self._destination.hide, urlsplit(request.url or "")
        server = f"{self._destination.name} at {url.netloc.rpartition('@')[2]}"
        self._check_port(url.port or (443 if url.scheme == "https" else 80))
        try:
            response = send()
            # `requests` would read an answer of any size.
            response._content = content = response.raw.read(_ANSWER_BYTES, decode_content=True)
            response.close()
        except (OSError, HTTPError) as error:
            if _never_connected(error):
                self._failures.append(StepError(f"{server}: cannot connect: {hide(in_words(error))}"))
            else:
                self._failures.append(OutcomeUnknown(f"{server} gave no whole answer: {hide(in_words(error))}"))
            raise requests.ConnectionError from None
        status = response.status_code
        if status < 300 and not _SAYS_NO.match(content):
            # Whatever its method, since some services send by GET.
            self._taken += 1
            return response
        words = " ".join(hide(content[: 100 * _EXCERPT_CHARS].decode(errors="replace")).split())
        answered = f"{server} answered {status}: {head(words, _EXCERPT_CHARS)}".removesuffix(": ")
        # A server or a gateway that breaks may have passed the message on, and 302 and 303 often follow a success.
        kind = OutcomeUnknown if status in (302, 303) or (status >= 500 and status not in (501, 503)) else StepError
        wait = seconds_to_wait(response.headers.get("Retry-After", "").strip())
        self._failures.append(kind(answered, retry=may_pass(status), retry_after=wait))
        return response


def _never_connected(error: BaseException) -> bool:
    return any(
        isinstance(cause, ConnectTimeoutError | ProxyError | ssl.SSLCertVerificationError)
        or (isinstance(cause, ssl.SSLError) and cause.reason == "WRONG_VERSION_NUMBER")
        for cause in causes(error)
    )


@cache
def _wrap_transports() -> None:
    adapter: Any = requests.adapters.HTTPAdapter
    sessions: Any = requests.sessions
    smtp: Any = smtplib.SMTP
    send, data, netrc_login = adapter.send, smtp.data, sessions.get_netrc_auth

    def watched_send(self: object, request: requests.PreparedRequest, *args: Any, **kwargs: Any) -> Any:
        call = partial(send, self, request, *args, **kwargs)
        return delivery.exchange(request, call) if (delivery := _current.get()) else call()

    def watched_data(self: object, message: object) -> Any:
        call = partial(data, self, message)
        return delivery.hand_over_mail(call) if (delivery := _current.get()) else call()

    def no_login(*args: Any, **kwargs: Any) -> Any:
        """The logins in the account's ~/.netrc are not a step's to send."""
        return None if _current.get() else netrc_login(*args, **kwargs)

    adapter.send, smtp.data, sessions.get_netrc_auth = watched_send, watched_data, no_login
