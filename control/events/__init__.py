"""Emitting events, and the bus."""
