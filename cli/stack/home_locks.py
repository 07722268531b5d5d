"""File locks that tell which processes use a home: its stack, an `up`, and commands."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import astuple, dataclass
from typing import Self

from ...activities.locks import FileLock
from ...settings import Settings

_KEYS = ("url", "temporalAddress", "temporalUiUrl", "pid", "temporalPid", "temporary")


@dataclass(frozen=True)
class StackRecord:
    """The stack file. It counts only while its writer holds a lock on it, so one left by a crash misleads nobody."""

    url: str
    temporal_address: str
    temporal_ui_url: str | None
    pid: int
    temporal_pid: int | None
    temporary: bool

    @classmethod
    def read(cls, settings: Settings) -> Self | None:
        try:
            lock = FileLock(os.open(settings.stack_file, os.O_RDONLY))
        except FileNotFoundError:
            return None
        with lock, os.fdopen(lock.descriptor, "rb", closefd=False) as file:
            if lock.try_acquire(shared=True):
                return None
            fields = json.load(file)
        return cls(*(fields[key] for key in _KEYS))

    def as_json(self) -> dict[str, object]:
        return dict(zip(_KEYS, astuple(self), strict=True))

    def write(self, settings: Settings) -> FileLock:
        draft = settings.stack_file.with_suffix(f".{self.pid}")
        lock = FileLock(draft)
        try:
            lock.acquire()
            draft.write_text(json.dumps(self.as_json(), indent=2) + "\n")
            draft.replace(settings.stack_file)
        except OSError:
            lock.close()
            raise
        return lock


class HomeLocks:
    def __init__(self, settings: Settings) -> None:
        settings.make_home()
        self._folder = settings.home / "locks"
        self._folder.mkdir(exist_ok=True)

    @contextmanager
    def exclusive(self, name: str = "door") -> Iterator[None]:
        """One process at a time. Testing a lock takes it for an instant, so every test and take is in here."""
        with FileLock(self._folder / name) as lock:
            lock.acquire()
            yield

    def use(self) -> FileLock:
        """Counts this command among the users until the lock is closed."""
        lock = FileLock(self._folder / "users")
        with self.exclusive():
            lock.acquire(shared=True)
        return lock

    def has_users(self) -> bool:
        with self.exclusive():
            return self._is_held("users")

    def has_up(self) -> bool:
        """True from the moment that an `up` asks for the home until it has ended."""
        with self.exclusive():
            return self._is_held("up")

    def claim(self, name: str, *, shared: bool = False) -> FileLock | None:
        with self.exclusive():
            return self._take(name, shared)

    def claim_for_temporary_stack(self) -> FileLock | None:
        with self.exclusive():
            return None if self._is_held("up") else self._take("stack")

    def retire_if_unwanted(self, record_lock: FileLock) -> bool:
        """Withdraws a temporary stack's record under the same lock, so that no command joins it as it goes."""
        with self.exclusive():
            if self._is_held("users") and not self._is_held("up"):
                return False
            record_lock.release()
            return True

    def _take(self, name: str, shared: bool = False) -> FileLock | None:
        lock = FileLock(self._folder / name)
        if lock.try_acquire(shared=shared):
            return lock
        lock.close()
        return None

    def _is_held(self, name: str) -> bool:
        with FileLock(self._folder / name) as lock:
            return not lock.try_acquire()
