"""A click on Approve or Reject: whose it is, and what comes of it."""

import logging

from sqlalchemy import Connection

from ....control.access.people import person_by_email
from ....control.gates.deciding import Decision, decide
from ....control.services import Services
from ....engine.errors import Forbidden, Refused, StepError
from ....engine.jsondata import Json
from .. import tables
from ..summary import summary_of
from ..tables import Notification
from . import api, messages

logger = logging.getLogger(__name__)

_UNKNOWN = (
    "Stepwell does not know this message. Its run has been deleted, the gate was posted again, "
    "or another installation uses the same Slack app."
)


async def answer_click(services: Services, click: Json) -> None:
    """What is recorded shows in the message for all. Anything else is told to whoever clicked, and to them alone."""
    action = click["actions"][0]
    if action["action_id"] not in (messages.APPROVE, messages.REJECT):
        return
    try:
        await _decide(services, click, action["value"], approves=action["action_id"] == messages.APPROVE)
        return
    except Refused as refusal:
        reply = str(refusal) if "recorded" in refusal.facts else f"Your click was not recorded. {refusal}"
    except StepError as error:
        reply = f"Your click was not recorded, since Stepwell could not learn who you are: {error}."
    except Exception:
        logger.warning("A click in Slack failed.", exc_info=True)
        reply = "Your click may not have been recorded, since Stepwell met an error. Look at the gate's page."
    try:
        await api.reply_privately(click["response_url"], messages.text_message(reply))
    except (StepError, OSError) as error:
        logger.warning("Someone who clicked in Slack could not be told '%s': %s", reply, error)


async def _decide(services: Services, click: Json, gate_id: str, *, approves: bool) -> None:
    read, place = services.database.read, (click["container"].get("channel_id"), click["container"].get("message_ts"))
    # Any app can make a button with a gate's id, so only the very message that was posted for the gate counts.
    rows = await read(tables.messages_of, gate_id) if gate_id.isprintable() else []
    row = next((row for row in rows if row.message and (row.message.channel, row.message.ts) == place), None)
    if not row:
        raise Refused(_UNKNOWN)
    summary = await read(summary_of, services, row)
    if approves and (why_not := messages.why_no_approve(summary)):
        raise Refused(why_not)
    email = await _confirmed_email(services, row.workspace_id, click["user"]["id"])
    given = Decision.model_validate({"decision": "approved" if approves else "rejected", "gateId": gate_id})
    await services.transact(_decide_as, services, row, summary.gate["stepId"], email, given)


def _decide_as(
    connection: Connection, services: Services, row: Notification, step_id: str, email: str, given: Decision
) -> None:
    if not (person := person_by_email(connection, row.workspace_id, email)):
        raise Forbidden(f"Nobody with your address in Slack, {email}, has a role in this workspace of Stepwell.")
    decide(connection, services, person, row.run_id, step_id, given, "slack")


async def _confirmed_email(services: Services, workspace: str, user_id: str) -> str:
    found = await services.database.read(services.vault.get_secrets, workspace, [api.BOT_TOKEN])
    if not (token := found.get(api.BOT_TOKEN, "").strip()):
        raise StepError(f"the secret {api.BOT_TOKEN} is not set")
    user = (await api.call(services.settings, token, "users.info", user=user_id))["user"]
    home = await api.call(services.settings, token, "auth.test")
    company = (user.get("enterprise_user") or {}).get("enterprise_id")
    # In a shared channel, another organisation says what its own people's addresses are.
    is_ours = user.get("team_id") == home["team_id"] or (company and company == home.get("enterprise_id"))
    if not is_ours or any(user.get(flag) for flag in ("deleted", "is_bot", "is_stranger")):
        raise Forbidden("Only a member of the Slack workspace in which the app is installed may decide here.")
    if not (email := user.get("profile", {}).get("email")):
        raise Forbidden("Slack gives no email address for you. The app needs the scope users:read.email.")
    if user.get("is_email_confirmed") is not True:
        raise Forbidden(f"Slack has not confirmed that {email} is your address.")
    return str(email)
