"""Puts together what one sandbox has: the toolchains, less what is private, with its mounts and its program."""

import os
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from pathlib import Path

from ...engine.errors import StepError
from ...settings import Settings
from .mounts import Access, Identity, Mount, Traced, View, identity_of, is_within, trace
from .private import hide_sockets, private_places
from .toolchains import is_code, program_files, toolchains


class Contents:
    """It blocks, and so do its methods."""

    def __init__(self, settings: Settings, workspace: str) -> None:
        self._home = settings.home
        shared, self.variables = toolchains()
        self.view, self._private = shared.copy(), View()
        self._private.hide(private_places(settings))
        self.view.places |= self._private.places
        self._missing = [path for path in settings.sandbox_paths if not trace(path)]
        for path in (*settings.sandbox_paths, settings.home / "skills" / workspace):
            self.view.show(trace(path))
        hide_sockets(self.view)
        self._writable: list[str] = []

    def mount(self, mounts: Sequence[Mount], note: Callable[[str], None]) -> tuple[Identity, ...]:
        looked_up = [(mount, trace(os.path.expanduser(mount.path))) for mount in mounts]  # noqa: PTH111 (never raises)
        found = [(mount, traced) for mount, traced in looked_up if traced]
        for path in (*self._missing, *(mount.path for mount, traced in looked_up if not traced)):
            note(f"{path} is not on this worker, so the sandbox does not have it.")
        self._writable += [traced.real for mount, traced in found if mount.writable]
        identities = []
        for mount, traced in found:
            if link := self._link_of_a_step(traced):
                cause = f"{link} is a link in a folder that a step can write. Remove it, or name its target"
                raise StepError(f"cannot open {mount.path} to a sandbox: {cause}", retry=False)
            if not (identity := identity_of(traced.real)):
                raise StepError(f"{mount.path} was replaced while its sandbox was being made")
            identities.append(identity)
            self.view.show(traced, Access.WRITE if mount.writable else Access.READ)
        return tuple(identities)

    def show_command(self, command: Sequence[str], note: Callable[[str], None], *, is_owners: bool) -> None:
        """The program, and the scripts that it is given. Nothing for an editor's, which could be `cat settings.py`."""
        for word in command:
            traced = trace(word) if word.startswith("/") and not word.startswith(("/dev/", "/proc/")) else None
            if not traced or self.view.places.get(traced.real) is Access.OWN or self._link_of_a_step(traced):
                continue
            if self.view.shows(traced.real):
                self.view.links |= traced.links
            elif is_owners and is_code(Path(traced.real)) and not self._is_private(traced):
                for part in self._parts_of(word):
                    self.view.show(part)
            elif not any(is_within(place, traced.real) for place in self._writable):
                remedy = "The owner can list it in the agent's `writablePaths`, or in STEPWELL_SANDBOX_PATHS"
                note(f"The sandbox hides {word}, which the command names. {remedy}.")

    def _parts_of(self, program: str) -> Iterator[Traced]:
        parts = filter(None, map(trace, program_files(Path(program))))
        return (part for part in parts if not self._is_private(part) and not self._link_of_a_step(part))

    def _is_private(self, traced: Traced) -> bool:
        hidden = (place for place, access in self._private.places.items() if access is Access.HIDDEN)
        return any(is_within(traced.real, place) for place in hidden)

    def _link_of_a_step(self, traced: Traced) -> str | None:
        for link in traced.links:
            if any(is_within(link.rpartition("/")[0], folder) for folder in (*self._writable, *self._parts_of_home)):
                return link
        return None

    @cached_property
    def _parts_of_home(self) -> list[str]:
        """Steps write below these. A link among them is the owner's, who moved one to another disk."""
        with os.scandir(self._home) as parts:
            return [traced.real for part in parts if (traced := trace(part.path))]
