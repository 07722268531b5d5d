"""A workspace's Slack app: it posts gates, keeps their messages up to date, and hears clicks by Socket Mode."""
