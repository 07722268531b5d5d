"""Telling a workspace's Slack-compatible webhook of each gate that waits."""

import asyncio
import logging
import time

from ...control.services import Services
from ...engine.durations import iso
from ...engine.errors import OutcomeUnknown, StepError
from . import slack, tables
from .tables import DueGate

logger = logging.getLogger(__name__)

_AT_ONCE = 20
_SEND_SECONDS = 20
_LEASE_SECONDS = 60
_MOST_TRIES = 10
_PROMPT_CHARS = 2_500


async def announce_gates(services: Services) -> bool:
    """Whether one is left to try again. The store has the list, so a crash loses none, and each is sent once."""
    if webhooks := await services.database.read(tables.workspaces_with_secret, slack.WEBHOOK_SECRET):
        await asyncio.gather(*(_announce_in(services, workspace) for workspace in webhooks))
    return bool(webhooks) and await services.database.read(tables.any_announcement_left)


async def _announce_in(services: Services, workspace: str) -> None:
    for gate in await services.database.read(tables.due_gates, workspace, _AT_ONCE):
        found = await services.database.read(services.vault.get_secrets, workspace, [slack.WEBHOOK_SECRET])
        url = found.get(slack.WEBHOOK_SECRET)
        if not url or not (tries := await services.database.write(tables.claim_announcement, gate, _LEASE_SECONDS)):
            continue
        again = None
        try:
            async with asyncio.timeout(_SEND_SECONDS):
                await slack.send(url, _text(services, gate))
        except (OutcomeUnknown, TimeoutError):
            logger.warning("The announcement of the gate %s may not have arrived.", gate.id)
        except StepError as error:
            logger.warning("The gate %s was not announced: %s", gate.id, error)
            if error.retry and tries < _MOST_TRIES:
                wait = max(error.retry_after or 0, 2 ** (tries - 1))
                again = time.time() + min(wait, tables.LONGEST_ANNOUNCEMENT_WAIT)
        await services.database.write(tables.set_announcement_due, gate.id, again)
        if again:
            # The next would meet the same rate limit or outage.
            return


def _text(services: Services, gate: DueGate) -> str:
    approvers = gate.details["approvers"]
    lines = (
        slack.escaped(f"{gate.template_name} waits for a decision at {gate.path}.", 500),
        slack.escaped(gate.details["prompt"], _PROMPT_CHARS),
        approvers and slack.escaped(f"Approvers: {', '.join(approvers)}", 500),
        f"Open until {iso(gate.expires_at)}." if gate.expires_at else "",
        f"`stepwell approve {gate.run_id}` or `stepwell reject {gate.run_id}`",
        slack.escaped(services.run_url(gate.workspace_id, gate.run_id) or ""),
    )
    return "\n".join(filter(None, lines))
