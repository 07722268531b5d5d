"""Signing in to the service of a piece, and the health of what that stored."""
