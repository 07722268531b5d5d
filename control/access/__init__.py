"""Workspaces, tokens, sessions, secrets and the audit log."""
