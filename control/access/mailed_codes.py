"""Signing in by a code that is sent to a person's address.

An address that nobody has gets the same answers, limits and refusals as any other, but no mail. A code is good only
with its `attempt`, which stays in the browser that asked for it.
"""

import hmac
import logging
import secrets
import time
from typing import NamedTuple

from sqlalchemy import Connection

from ...engine.errors import Conflict, Forbidden, Refused, StepError
from ...settings import Settings
from ...store import logins, people
from ...store.tables.people import Attempt
from ..mail import can_mail, send_mail
from .logins import belongs_to_provider, new_secret, open_session, without_provider
from .people import as_address, is_let_in
from .tokens import NewSession, token_digest

logger = logging.getLogger(__name__)

MINUTES = 10
TRIES = 5
MOST_CODES = {3600: 5, logins.DAY: 20}
"""For one address, in so many seconds."""

_MAILED = "mail"


class TooOften(Refused):
    http_status = 429


class Mail(NamedTuple):
    to: str
    subject: str
    text: str


def begin(connection: Connection, settings: Settings, email: str) -> tuple[str, Mail | None]:
    """The attempt, and the mail if there is one to send."""
    if not can_mail(settings):
        raise Conflict("This server sends no mail, since STEPWELL_MAIL_URL is not set. Ask an admin for a link.")
    if not (address := as_address(email)):
        raise Refused("That is not an email address.")
    attempt = new_secret()
    people.lock(connection)
    now, earlier = time.time(), logins.attempts(connection, kind=_MAILED, key=address)
    opens_at = max(
        (earlier[most - 1].created_at + span for span, most in MOST_CODES.items() if earlier[most - 1 :]), default=0
    )
    if opens_at > now:
        raise TooOften(
            f"Too many codes were asked for this address. Try again in {(opens_at - now) // 60 + 1:.0f} minutes, "
            "or ask an admin for a link."
        )
    row, mail = Attempt(token_digest(attempt), _MAILED, address, now), None
    if (person := people.find(connection, email=address)) and is_let_in(connection, person):
        row = row._replace(person_id=person.id)
        if belongs_to_provider(settings, person):
            text = (
                "You sign in through your organisation's provider, and not by a code. Choose that on the sign-in page."
            )
            mail = Mail(address, "Signing in to Stepwell", text)
        else:
            code = f"{secrets.randbelow(10**8):08}"
            row = row._replace(code_digest=token_digest(attempt + code))
            text = (
                f"Your code is {code}\n\nType it on the page where you asked for it, within {MINUTES} minutes. "
                "Give it to nobody.\nIf you did not ask for it, ignore this mail."
            )
            mail = Mail(address, "Your code for signing in to Stepwell", text)
    logins.add_attempt(connection, row)
    return attempt, mail


async def send(settings: Settings, mail: Mail) -> None:
    try:
        await send_mail(settings, *mail)
    except StepError as error:
        logger.warning("The sign-in code for %s was not sent: %s", mail.to, error)


def sign_in(connection: Connection, settings: Settings, attempt: str, code: str) -> NewSession | Forbidden:
    """A refusal is given and not raised, since a wrong try must be counted."""
    people.lock(connection)
    row = next(iter(logins.attempts(connection, digest=token_digest(attempt), kind=_MAILED)), None)
    if row and row.used:
        return Forbidden("This code has been used. Ask for a new one.")
    if not row or row.created_at + MINUTES * 60 <= time.time():
        return Forbidden("This code has expired. Ask for a new one.")
    if row.tries >= TRIES:
        return Forbidden("There were too many wrong tries. Ask for a new code.")
    is_right = hmac.compare_digest(token_digest(attempt + "".join(code.split())), row.code_digest or "")
    logins.change_attempt(connection, row.digest, tries=row.tries + 1, used=is_right)
    if not is_right:
        left = TRIES - row.tries - 1
        return Forbidden(f"That is not the code that was asked for on this page. Tries left: {left}.")
    person = people.find(connection, id=row.person_id or "", email=row.key)
    if person and belongs_to_provider(settings, person):
        return Forbidden(f"{row.key} signs in through the provider, and by no code.")
    session = person and open_session(connection, without_provider(connection, person), "code")
    return session or Forbidden(f"{row.key} has no role in any workspace here. An admin must invite or restore you.")
