"""Settings, read from the environment, and the layout of a home."""

import os
from dataclasses import dataclass
from pathlib import Path

from platformdirs import user_data_path

from .engine.durations import parse_duration
from .engine.errors import Refused


@dataclass(frozen=True)
class Settings:
    home: Path
    database_url: str
    temporal_address: str | None = None
    """None: the embedded server."""
    task_queue: str = "stepwell"
    bodies: tuple[str, ...] = ()
    """Files or modules that hold users' bodies."""
    public_url: str | None = None
    """Where people reach the API, for links to runs."""
    bus_url: str | None = None
    """Valkey or Redis, for topics from outside."""
    model: str | None = None
    """For every agent that has none of its own."""
    keep_runs: int = 5000
    max_steps: int = 200
    """How many steps one worker runs at once."""
    drain_seconds: float = 60
    """How long a stopping worker waits for idempotent steps."""

    @classmethod
    def from_environment(cls) -> "Settings":
        env = os.environ
        home = Path(env.get("STEPWELL_HOME") or user_data_path("stepwell")).expanduser().resolve()
        try:
            drain_seconds = parse_duration(env.get("STEPWELL_DRAIN_TIMEOUT") or f"{cls.drain_seconds}s")
        except ValueError as error:
            raise Refused(f"STEPWELL_DRAIN_TIMEOUT: {error}") from None
        return cls(
            home=home,
            database_url=env.get("STEPWELL_DATABASE_URL") or f"sqlite:///{home / 'stepwell.db'}",
            temporal_address=env.get("TEMPORAL_ADDRESS") or None,
            task_queue=env.get("STEPWELL_TASK_QUEUE") or cls.task_queue,
            bodies=tuple(name.strip() for name in env.get("STEPWELL_BODIES", "").split(",") if name.strip()),
            public_url=env.get("STEPWELL_PUBLIC_URL") or None,
            bus_url=env.get("STEPWELL_BUS_URL") or None,
            model=env.get("STEPWELL_MODEL") or None,
            keep_runs=_count("STEPWELL_KEEP_RUNS", cls.keep_runs),
            max_steps=_count("STEPWELL_MAX_STEPS", cls.max_steps),
            drain_seconds=drain_seconds,
        )

    @property
    def token_file(self) -> Path:
        return self.home / "token"

    @property
    def stack_file(self) -> Path:
        """Where a running stack records its addresses, as JSON with `url` and `temporalAddress`."""
        return self.home / "stack.json"

    def run_directory(self, directory_id: str) -> Path:
        return self.home / "runs" / directory_id

    def artifact_directory(self, family: str) -> Path:
        return self.home / "artifacts" / family

    def make_home(self) -> None:
        self.home.mkdir(mode=0o700, parents=True, exist_ok=True)


def _count(name: str, default: int) -> int:
    text = os.environ.get(name, "").strip()
    if not text:
        return default
    if not text.isdecimal() or int(text) < 1:
        raise Refused(f"{name} must be a whole number from 1, not {text!r}")
    return int(text)
