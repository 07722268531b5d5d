"""A workspace's link to GitHub, and what it has last heard of each pull request."""

from sqlalchemy import BigInteger, Column, Double, String, Table

from ...store.tables import metadata, workspace_column

github_settings = Table(
    "github_settings",
    metadata,
    workspace_column(primary_key=True),
    Column("api_url", String, nullable=False),
    # Null while polling is off.
    Column("poll_every", String),
)

# Here and below, a repository is its full name in lower case, and a time given as text is by GitHub's clock.
github_polls = Table(
    "github_polls",
    metadata,
    workspace_column(primary_key=True),
    Column("repo", String, primary_key=True),
    Column("next_at", Double, nullable=False),
    # The latest change that has been dealt with. Null until the first look, which announces nothing.
    Column("seen_until", String),
    Column("polled_at", Double),
    Column("error", String),
)

pull_requests = Table(
    "pull_requests",
    metadata,
    workspace_column(primary_key=True),
    Column("repo", String, primary_key=True),
    Column("number", BigInteger, primary_key=True),
    Column("status", String, nullable=False),
    Column("updated_at", String, nullable=False),
)
