"""GitHub's REST API, its deliveries, and polling it."""
