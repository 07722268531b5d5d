"""Interim: what features still import from here. Delete it once they import these from where they are."""

from ...engine.deliveries import Delivery, Unreadable
from .delivery_log import without_credentials

__all__ = ["Delivery", "Unreadable", "without_credentials"]
