from support.forge_fixtures import gitea, gitea_team, github, team  # noqa: F401
