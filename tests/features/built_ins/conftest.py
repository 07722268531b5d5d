from support.forge_fixtures import github, team  # noqa: F401
