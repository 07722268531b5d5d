from support.agent_fixtures import repo  # noqa: F401
