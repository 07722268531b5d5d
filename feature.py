"""`Feature`: what a folder adds to Stepwell. `app.py` lists them, and the core is declared in the same way."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from .control.jobs import Job
    from .control.services import Services
    from .formats.registry import Registry
    from .settings import Settings

Check = tuple[str, Literal["ok", "note", "problem"], str]
"""A subject, a verdict and a detail."""


class Feature:
    """Every command loads every declaration. So modules are named here, and methods import what they need.

    A name is relative to the package of the declaration.
    """

    tables: Sequence[str] = ()
    bodies: Sequence[str] = ()
    """`stepwell validate` loads them, so a body imports the store and other heavy things as it runs."""
    event_types: Sequence[str] = ()
    """Each has `EVENT_TYPES`."""
    routes: Sequence[str] = ()
    """Each has a `router`."""
    pages: Sequence[str] = ()
    """The sections of the web UI that it adds, as `tickets` for /tickets and all below it."""
    commands: Sequence[str] = ()
    """Each has `register(app)`. `stepwell --help` loads them, so a command imports what it needs as it runs."""

    def register(self, registry: "Registry") -> None:
        """Adds what reading a pipeline file needs besides bodies: formats and trigger kinds."""

    def attach(self, services: "Services") -> None:
        """Adds to `services.hooks`, before the store is opened."""

    def checks(self, settings: "Settings") -> Iterable[Check]:
        """What `stepwell doctor` says of it."""
        return ()

    def jobs(self, services: "Services") -> Iterable["Job"]:
        """What a process does in the background, once it has reached Temporal."""
        return ()
