"""The trigger kinds that Activepieces adds."""

from ....formats.registry import Registry


def register(registry: Registry) -> None:
    pass
