"""Triggers of the type `piece`."""
