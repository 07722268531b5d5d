from support.agent_fixtures import model, repo  # noqa: F401
