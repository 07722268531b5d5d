"""Sending one plain-text mail to one address, through Apprise and the server in STEPWELL_MAIL_URL."""

import asyncio
import re
import smtplib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

from ..engine.errors import StepError
from ..settings import Settings
from .apprise_watch import Watch, in_words

if TYPE_CHECKING:
    from apprise.plugins.email import NotifyEmail

NOT_SET_UP = "no mail is set up: STEPWELL_MAIL_URL is not set"

_EXAMPLE = "mailtos://USER:PASSWORD@smtp.example.com?from=stepwell@example.com"
_ADDRESS = re.compile(r'[^\s@<>(),;:"\\\[\]]+@[^\s@<>(),;:"\\\[\]]+')
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_SUBJECT_CHARS = 200
_THREADS = ThreadPoolExecutor(8, "mail")
"""Its own, so that a server that never answers holds up nothing but mail."""


def can_mail(settings: Settings) -> bool:
    return bool(settings.mail_url)


async def send_mail(settings: Settings, to: str, subject: str, text: str) -> None:
    """Raises a StepError that names the cause, and whose `retry` says whether another try may do better."""
    check_address(to)
    await asyncio.get_running_loop().run_in_executor(_THREADS, _send, settings, to, subject, text)


def mail_server(settings: Settings) -> "NotifyEmail":
    """Raises StepError if the setting is of no use. No message repeats it, since it holds a password."""
    if not settings.mail_url:
        raise StepError(NOT_SET_UP, retry=False)
    from apprise import Apprise, AppriseAsset
    from apprise.plugins.email import NotifyEmail

    is_smtp = settings.mail_url.lower().startswith(("mailto://", "mailtos://"))
    asset = AppriseAsset(app_id="Stepwell", app_desc="Stepwell")
    with Watch():
        server = Apprise.instantiate(settings.mail_url, asset=asset) if is_smtp else None
    if not isinstance(server, NotifyEmail):
        raise StepError(f"STEPWELL_MAIL_URL must name a server and a sender, as in {_EXAMPLE}", retry=False)
    if server.cc or server.bcc:
        # They would get everybody's codes for signing in.
        raise StepError("STEPWELL_MAIL_URL must have no cc or bcc, since a mail is for one person", retry=False)
    return server


def check_address(address: str) -> None:
    if not (_ADDRESS.fullmatch(address) and address.isprintable()):
        raise StepError(f"{address[:200]!r} is not one email address", retry=False)


def subject_line(text: str) -> str:
    """With nothing that could begin another header."""
    return " ".join(_CONTROLS.sub(" ", text).split())


def _send(settings: Settings, to: str, subject: str, text: str) -> None:
    server = mail_server(settings)
    server.targets = [(False, to)]
    server.headers["Auto-Submitted"] = "auto-generated"
    line = subject_line(subject)
    subject = line if len(line) <= _SUBJECT_CHARS else f"{line[:_SUBJECT_CHARS]}…"
    with Watch() as watch:
        if not server.send(text, subject, body_format="text"):  # type: ignore[no-untyped-call]
            raise mail_failure(server, watch.errors[0] if watch.errors else None)


def mail_failure(server: "NotifyEmail", cause: BaseException | None, hide: Callable[[str], str] = str) -> StepError:
    named = f"the mail server {server.smtp_host}:{server.port}"
    if isinstance(cause, smtplib.SMTPRecipientsRefused):
        cause = smtplib.SMTPResponseException(*next(iter(cause.recipients.values())))
    if not isinstance(cause, smtplib.SMTPResponseException):
        return StepError(f"{named} did not take the mail: {hide(in_words(cause)) if cause else 'no reason is known'}")
    words = cause.smtp_error.decode(errors="replace") if isinstance(cause.smtp_error, bytes) else cause.smtp_error
    return StepError(f"{named} answered {cause.smtp_code} {' '.join(hide(words).split())}", retry=cause.smtp_code < 500)
