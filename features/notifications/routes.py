"""Trying a way of notifying, without a gate."""

from typing_extensions import TypedDict

from ...api.routing import Admin, TheServices, workspace_router
from ...control.mail import send_mail
from ...engine.definition import Key, Spec
from ...engine.errors import Refused, StepError
from .recipients import NO_PUBLIC_URL, recipients
from .slack.posting import SlackPosts
from .tables import Kind

router = workspace_router("notifications")


class TrialRequest(Spec):
    to: Key


class Trial(TypedDict):
    to: str
    warnings: list[str]


@router.post("/notifications/test")
async def test_notification(services: TheServices, caller: Admin, request: TrialRequest) -> Trial:
    """Sends a message now, to a person of the workspace or to `slack:#channel`. The owner may name any address."""
    to, read = request.to.strip(), services.database.read
    warnings = [] if services.settings.public_url else [f"{NO_PUBLIC_URL}."]
    text = f"This is a test from Stepwell's workspace {caller.workspace}, sent by {caller.name}.\n{services.base_url}"
    try:
        if to.casefold().startswith("group:"):
            raise Refused("a test goes to one person or one channel")
        is_any_address = caller.owns_home and "@" in to
        [(kind, target)] = [(Kind.MAIL, to)] if is_any_address else await read(recipients, caller.workspace, to)
        if kind is Kind.MAIL:
            await send_mail(services.settings, target, "A test from Stepwell", text)
        else:
            warnings += await SlackPosts(services, caller.workspace).send_test(target, text)
    except (Refused, StepError) as error:
        raise Refused(f"Nothing was sent to {to}: {error}.") from None
    return {"to": target, "warnings": warnings}
