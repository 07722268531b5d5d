"""GitHub's REST API, as the pull request bodies use it."""
