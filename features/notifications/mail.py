"""Gates by mail. The link is the gate's page and no more, so a forwarded mail gives nobody a vote."""

import asyncio
import logging
from collections.abc import Sequence
from textwrap import indent

from sqlalchemy import Connection

from ...control.access.people import person_by_email
from ...control.gates.approvers import is_same
from ...control.mail import NOT_SET_UP, can_mail, mail_server, send_mail
from ...engine.errors import StepError
from ...settings import Settings
from ...store import votes
from .channel import Channel
from .recipients import NO_PUBLIC_URL
from .summary import Summary, one_line, shortened
from .tables import Notification

logger = logging.getLogger(__name__)

_QUESTION_CHARS, _PART_CHARS, _PARTS = 4000, 1500, 10


class Mail(Channel):
    burst = 5

    def label(self, row: Notification) -> str:
        return f"The mail to {row.target}"

    def missing(self, connection: Connection) -> str | None:
        return None if can_mail(self.services.settings) else NOT_SET_UP

    def unwanted(self, connection: Connection, rows: Sequence[Notification]) -> tuple[list[Notification], str]:
        if not (person := person_by_email(connection, self.workspace, rows[0].target)):
            return list(rows), "they no longer have a role in this workspace"
        cast = ((row, votes.at_gate(connection, row.wait_id)) for row in rows)
        return [row for row, its in cast if any(is_same(person, vote.voter) for vote in its)], "they have voted"

    async def send(self, row: Notification, summary: Summary) -> None:
        paragraphs = [
            f"{summary.heading} {'still ' if row.sent_at else ''}waits for a decision.",
            _quoted(shortened(summary.question, _QUESTION_CHARS)),
            "\n".join(summary.facts),
            f"See it in full, and decide:\n{_where(summary)}",
            *(
                f"{title or 'Shown'}:\n{_quoted(shortened(text, _PART_CHARS))}"
                for title, text in summary.parts[:_PARTS]
            ),
            f"{len(summary.parts) - _PARTS} more parts are on the page." if len(summary.parts) > _PARTS else "",
        ]
        subject = f"{'Reminder' if row.sent_at else 'To decide'}: {summary.line}"
        await self._mail(row.target, subject, paragraphs)

    async def send_list(self, target: str, first: Sequence[Summary], count: int) -> None:
        name = one_line(first[0].gate["templateName"], 150)
        paragraphs = [
            f"{count:,} gates of {name} wait for a decision.",
            *(f"{_quoted(summary.line)}\n{_where(summary)}" for summary in first),
            f"{count - len(first):,} more are under Approvals in Stepwell." if count > len(first) else "",
        ]
        await self._mail(target, f"To decide: {count:,} gates of {name}", paragraphs)

    async def _mail(self, to: str, subject: str, paragraphs: list[str]) -> None:
        await send_mail(self.services.settings, to, subject, "\n\n".join(filter(None, paragraphs)) + "\n")


def _quoted(text: str) -> str:
    """So that a run's data cannot pass for Stepwell's own words and link."""
    return indent(text, "| ", lambda _: True)


def _where(summary: Summary) -> str:
    return summary.gate["url"] or f"stepwell gates {summary.gate['runId']}"


async def warn_at_start(settings: Settings) -> None:
    if not can_mail(settings):
        return
    if not settings.public_url:
        logger.warning("%s. Mail will carry such links.", NO_PUBLIC_URL)
    try:
        await asyncio.to_thread(mail_server, settings)
    except StepError as error:
        logger.warning("No mail can be sent: %s", error)
