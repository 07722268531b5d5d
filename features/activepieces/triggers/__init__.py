"""Triggers of the type `piece`, and the webhooks of flows."""
