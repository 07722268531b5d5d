"""Every gate of a workspace, announced once to its Slack-compatible webhook."""

import asyncio

from sqlalchemy import Connection

from ...engine.errors import OutcomeUnknown
from ..spaces import slack
from .channel import Channel
from .summary import Summary
from .tables import Notification

_SEND_SECONDS = 20
_PROMPT_CHARS = 2_500


class Webhook(Channel):
    def label(self, row: Notification) -> str:
        return f"The announcement to {slack.WEBHOOK_SECRET}"

    def missing(self, connection: Connection) -> str | None:
        self._url = self.secret(connection, slack.WEBHOOK_SECRET)
        return None if self._url else "the secret is no longer set"

    async def send(self, row: Notification, summary: Summary) -> None:
        gate = summary.gate
        lines = (
            slack.escaped(f"{gate['templateName']} waits for a decision at {gate['path']}.", 500),
            slack.escaped(summary.question, _PROMPT_CHARS),
            slack.escaped(f"Approvers: {', '.join(gate['approvers'])}", 500) if gate["approvers"] else "",
            *map(slack.escaped, summary.facts),
            f"`stepwell approve {row.run_id}` or `stepwell reject {row.run_id}`",
            slack.escaped(gate["url"] or ""),
        )
        try:
            async with asyncio.timeout(_SEND_SECONDS):
                await slack.send(self._url, "\n".join(filter(None, lines)))
        except TimeoutError:
            raise OutcomeUnknown(f"no answer came within {_SEND_SECONDS} s") from None
