"""Interim: what features still import from here. Delete it once they import it from where it is."""

from ...engine.deliveries import why_unverified

__all__ = ["why_unverified"]
