"""Which use case stands behind each port. Every module here has `PORTS`: for each port, what makes it for a step."""

import pkgutil
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

from ...activities.context import WorkerContext
from ..hub import Hub


def implementations(hub: Hub) -> dict[Any, Callable[[WorkerContext], object]]:
    modules = (import_module(module.name) for module in pkgutil.iter_modules(__path__, f"{__name__}."))
    return {port: partial(make, hub) for module in modules for port, make in module.PORTS.items()}
