"""Testing pipelines like code: cases in YAML, run on the real scheduler with no server and no waiting."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ..formats import CASES_SUFFIXES

if TYPE_CHECKING:
    from .suites import Suite

__all__ = ["CASES_SUFFIXES", "Suite"]


def __getattr__(name: str) -> Any:
    # pytest imports this package at every start, for the plugin.
    if name != "Suite":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return import_module(".suites", __name__).Suite
