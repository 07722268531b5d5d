"""Sending one plain-text mail to one address, through Apprise and the server in STEPWELL_MAIL_URL."""

import asyncio
import logging
import re
import smtplib
import sys
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from functools import cache
from typing import TYPE_CHECKING

from ..engine.errors import StepError
from ..settings import Settings

if TYPE_CHECKING:
    from apprise.plugins.email import NotifyEmail

NOT_SET_UP = "no mail is set up: STEPWELL_MAIL_URL is not set"

_EXAMPLE = "mailtos://USER:PASSWORD@smtp.example.com?from=stepwell@example.com"
_ADDRESS = re.compile(r'[^\s@<>(),;:"\\\[\]]+@[^\s@<>(),;:"\\\[\]]+')
_SUBJECT_CHARS = 200
_THREADS = ThreadPoolExecutor(8, "mail")
"""Its own, so that a server that never answers holds up nothing but mail."""
_causes: ContextVar[list[BaseException]] = ContextVar("causes")


def can_mail(settings: Settings) -> bool:
    return bool(settings.mail_url)


async def send_mail(settings: Settings, to: str, subject: str, text: str) -> None:
    """Raises a StepError that names the cause, and whose `retry` says whether another try may do better."""
    if not (_ADDRESS.fullmatch(to) and to.isprintable()):
        raise StepError(f"{to!r} is not one email address", retry=False)
    await asyncio.get_running_loop().run_in_executor(_THREADS, _send, settings, to, subject, text)


def mail_server(settings: Settings) -> "NotifyEmail":
    """Raises StepError if the setting is of no use. No message repeats it, since it holds a password."""
    if not settings.mail_url:
        raise StepError(NOT_SET_UP, retry=False)
    from apprise import Apprise, AppriseAsset
    from apprise.plugins.email import NotifyEmail

    _listen_to_apprise()
    is_smtp = settings.mail_url.lower().startswith(("mailto://", "mailtos://"))
    asset = AppriseAsset(app_id="Stepwell", app_desc="Stepwell")
    server = Apprise.instantiate(settings.mail_url, asset=asset) if is_smtp else None
    if not isinstance(server, NotifyEmail):
        raise StepError(f"STEPWELL_MAIL_URL must name a server and a sender, as in {_EXAMPLE}", retry=False)
    if server.cc or server.bcc:
        # They would get everybody's codes for signing in.
        raise StepError("STEPWELL_MAIL_URL must have no cc or bcc, since a mail is for one person", retry=False)
    return server


def _send(settings: Settings, to: str, subject: str, text: str) -> None:
    server = mail_server(settings)
    server.targets = [(False, to)]
    server.headers["Auto-Submitted"] = "auto-generated"
    line = " ".join("".join(letter if letter.isprintable() else " " for letter in subject).split())
    causes: list[BaseException] = []
    _causes.set(causes)
    subject = line if len(line) <= _SUBJECT_CHARS else f"{line[:_SUBJECT_CHARS]}…"
    if not server.send(text, subject, body_format="text"):  # type: ignore[no-untyped-call]
        raise _explained(f"the mail server {server.smtp_host}:{server.port}", causes[0] if causes else None)


def _explained(server: str, cause: BaseException | None) -> StepError:
    if isinstance(cause, smtplib.SMTPRecipientsRefused):
        cause = smtplib.SMTPResponseException(*next(iter(cause.recipients.values())))
    if not isinstance(cause, smtplib.SMTPResponseException):
        return StepError(f"{server} did not take the mail: {cause or 'no reason is known'}")
    words = cause.smtp_error.decode(errors="replace") if isinstance(cause.smtp_error, bytes) else cause.smtp_error
    return StepError(f"{server} answered {cause.smtp_code} {' '.join(words.split())}", retry=cause.smtp_code < 500)


class _CauseKeeper(logging.Handler):
    """Apprise gives only False for a failure, but it logs while it handles the exception."""

    def emit(self, record: logging.LogRecord) -> None:
        if isinstance(error := sys.exception(), OSError):
            _causes.get([]).append(error)


@cache
def _listen_to_apprise() -> None:
    logger = logging.getLogger("apprise")
    logger.addHandler(_CauseKeeper())
    logger.setLevel(logging.DEBUG)
    logger.propagate = False
