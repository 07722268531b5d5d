import pytest

from support.servers.mailpit import Mailpit
from support.servers.slack import Slack
from support.stack import Stack
from support.workspaces import new_workspace


@pytest.fixture(scope="session")
def mailpit():
    with Mailpit() as server:
        yield server


@pytest.fixture(scope="session")
def slack():
    with Slack() as server:
        yield server


@pytest.fixture(scope="session")
def connected(tmp_path_factory, mailpit, slack):
    """A stack that has mail, Slack and a public address."""
    settings = {"STEPWELL_MAIL_URL": mailpit.mail_url, "STEPWELL_SLACK_API_URL": slack.api_url}
    stack = Stack(tmp_path_factory.mktemp("connected"), STEPWELL_PUBLIC_URL="http://127.0.0.1:9/public", **settings)
    try:
        yield stack.up()
    finally:
        stack.close()


@pytest.fixture
def team(connected):
    return new_workspace(connected)
