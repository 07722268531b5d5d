"""To be deleted once its two importers name `key_values`."""

from ..key_values import KeyValues, Scope

__all__ = ["KeyValues", "Scope"]
