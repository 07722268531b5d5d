"""A workspace's link to GitHub."""

from sqlalchemy import Connection
from typing_extensions import TypedDict

from ...activities.github.site import TOKEN_SECRET, web_url
from ...control.github import polling, settings, webhook
from ...control.hub import Hub
from ...control.secrets import secret_names
from ...control.times import iso
from ..routing import Admin, TheHub, Viewer, workspace_router

router = workspace_router("github")


class PollView(TypedDict):
    repo: str
    polledAt: str | None
    error: str | None


class GitHubView(TypedDict):
    apiUrl: str
    webUrl: str
    hasToken: bool
    webhookUrl: str
    hasWebhookSecret: bool
    pollEvery: str | None
    polls: list[PollView]


def _view(connection: Connection, hub: Hub, workspace: str) -> GitHubView:
    found, secrets = (
        settings.settings_of(connection, workspace),
        {row.name for row in secret_names(connection, workspace)},
    )
    return {
        "apiUrl": found.api_url,
        "webUrl": web_url(found.api_url),
        "hasToken": TOKEN_SECRET in secrets,
        "webhookUrl": hub.base_url + webhook.webhook_path(workspace),
        "hasWebhookSecret": webhook.WEBHOOK_SECRET in secrets,
        "pollEvery": found.poll_every,
        "polls": [
            {"repo": poll.repo, "polledAt": poll.polled_at and iso(poll.polled_at), "error": poll.error}
            for poll in polling.polls_of(connection, workspace)
        ],
    }


@router.get("/github")
async def get_github(hub: TheHub, caller: Viewer) -> GitHubView:
    return await hub.look(_view, caller.workspace)


@router.patch("/github")
async def change_github(hub: TheHub, caller: Admin, change: settings.GitHubSettings) -> GitHubView:
    """A field that is left out stays as it is. GITHUB_TOKEN is sent to `apiUrl`, and a null `pollEvery` is off."""
    await hub.transact(settings.change_settings, caller.workspace, change)
    return await hub.look(_view, caller.workspace)
