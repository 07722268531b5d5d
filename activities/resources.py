"""What activities share in one process."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from ..engine.bodies import PipelineBodyRegistry
from ..settings import Settings
from ..store.database import Database
from ..store.plans import Plans
from ..store.runlog import RunLog
from ..store.vault import Vault
from .values import ValueStore

if TYPE_CHECKING:
    from .context import WorkerContext


@dataclass
class Resources:
    settings: Settings
    database: Database
    registry: PipelineBodyRegistry
    plans: Plans
    vault: Vault
    values: ValueStore
    log: RunLog
    services: dict[Any, Callable[["WorkerContext"], object]] = field(default_factory=dict)
    """For each port, what makes its implementation for one step."""
