"""The embedded Temporal server: one process for a home, on loopback, tuned for low latency."""

import json
import os
import shutil
import subprocess
import time
from contextlib import suppress
from pathlib import Path

from ...activities.locks import FileLock
from ...activities.processes.conda import CondaProgram
from ...engine.errors import Conflict, StepwellError
from .ports import LOOPBACK, free_port

START_SECONDS = 60
_READY_LINE = b"Metrics:"
"""The last line of the banner, which the server prints once it answers and has its namespace."""

_PRAGMAS = ("journal_mode=WAL", "synchronous=FULL")
_DYNAMIC_SETTINGS: dict[str, object] = {
    "history.transferProcessorMaxPollRPS": 2000,
    "history.timerProcessorMaxPollRPS": 2000,
    # A timer may be put off by this much, which is a whole second as the server comes.
    "history.timerProcessorMaxTimeShift": "20ms",
    "matching.numTaskqueueReadPartitions": 1,
    "matching.numTaskqueueWritePartitions": 1,
    "system.enableActivityEagerExecution": True,
    # The server has one tenant, so limits that keep tenants apart would only slow it.
    "frontend.rps": 100_000,
    "frontend.namespaceRPS": 100_000,
    "frontend.namespaceRPS.visibility": 1000,
    "history.rps": 100_000,
    "matching.rps": 100_000,
    "frontend.persistenceMaxQPS": 100_000,
    "history.persistenceMaxQPS": 100_000,
    "matching.persistenceMaxQPS": 100_000,
    "frontend.enableServerVersionCheck": False,
}
_REMEDY = "Check the network, put the `temporal` program on PATH, or set TEMPORAL_ADDRESS to a server."
_TEMPORAL = CondaProgram("temporal", "Temporal", "temporalio-cli >=1.7,<2", 48, _REMEDY)


def tuning_arguments() -> list[str]:
    return [
        *(f"--sqlite-pragma={pragma}" for pragma in _PRAGMAS),
        *(f"--dynamic-config-value={key}={json.dumps(value)}" for key, value in _DYNAMIC_SETTINGS.items()),
    ]


def database_of(home: Path) -> Path | None:
    """The embedded server's, once it has made a whole one."""
    server = EmbeddedTemporal(home)
    return server._database if server._database.exists() and not server._unfinished.exists() else None


class EmbeddedTemporal:
    """Call `start`, then `wait_ready`; both again after the server has died or been stopped."""

    def __init__(self, home: Path, *, ui: bool = True) -> None:
        self._folder = home.resolve() / "temporal"
        self._database = self._folder / "temporal.db"
        self._log = self._folder / "server.log"
        self._unfinished = self._folder / "unfinished"
        self._ui = ui
        self._owner: FileLock | None = None
        self._process: subprocess.Popen[bytes] | None = None
        self.address = ""
        self.ui_url: str | None = None

    @property
    def pid(self) -> int | None:
        return self._process.pid if self._process else None

    @property
    def alive(self) -> bool:
        return self._process is not None and self._process.poll() is None

    def start(self) -> None:
        """Spawns the server and returns at once."""
        program = temporal_program()
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._claim_home()
        # The server inherits this lock, so it is held for exactly as long as a server has the database.
        with FileLock(self._folder / "server.lock") as in_use:
            self._end_orphan(in_use)
            self._discard_half_made_database()
            port, ui_port = self._choose_ports()
            self.address = f"{LOOPBACK}:{port}"
            self.ui_url = f"http://{LOOPBACK}:{ui_port}" if self._ui else None
            if self._log.exists():
                self._log.replace(self._log.with_suffix(".previous.log"))
            with self._log.open("ab") as log:
                self._process = subprocess.Popen(
                    [program, *self._arguments(port, ui_port)],
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    cwd=self._folder,
                    env={name: value for name, value in os.environ.items() if not name.startswith("TEMPORAL_")},
                    pass_fds=[in_use.descriptor],
                    # A terminal's Ctrl-C must not reach the server before the worker has drained.
                    start_new_session=True,
                )

    def wait_ready(self) -> None:
        deadline = time.monotonic() + START_SECONDS
        while _READY_LINE not in (log := self._log.read_bytes()):
            if not self.alive or time.monotonic() > deadline:
                self.stop()
                last_lines = "\n".join(log.decode(errors="replace").splitlines()[-5:])
                raise StepwellError(f"Temporal did not start. The end of {self._log}:\n{last_lines}")
            time.sleep(0.01)
        if self._unfinished.exists():
            self._unfinished.unlink()
            # Were the mark to come back after a power cut, it would condemn a database in use.
            folder = os.open(self._folder, os.O_RDONLY)
            os.fsync(folder)
            os.close(folder)

    def stop(self) -> None:
        if self._process:
            # Every write is on disk before it is acknowledged, so an orderly exit would only add seconds.
            self._process.kill()
            self._process.wait()
        if self._owner:
            self._owner.close()
            self._owner = None

    def _claim_home(self) -> None:
        if self._owner is None:
            owner = FileLock(self._folder / "owner.lock")
            if not owner.try_acquire():
                owner.close()
                raise Conflict(f"Another process runs the Temporal server in {self._folder}.")
            self._owner = owner

    def _end_orphan(self, in_use: FileLock) -> None:
        """This process owns the home, so a server that still has the database has lost its parent."""
        deadline = time.monotonic() + 10
        while not in_use.try_acquire():
            import psutil

            if time.monotonic() > deadline:
                raise Conflict(f"A Temporal server that cannot be stopped is using {self._database}.")
            for process in psutil.process_iter(["cmdline"]):
                if self._database_argument in (process.info["cmdline"] or ()):
                    with suppress(psutil.Error):
                        process.kill()
                        # Its ports are free only once it has gone, and its address should stay the same.
                        while process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1:
                            time.sleep(0.01)
            time.sleep(0.02)

    def _discard_half_made_database(self) -> None:
        """The server makes its tables only in a new file, so one cut short at its first start would never work."""
        if self._unfinished.exists():
            for part in self._folder.glob(f"{self._database.name}*"):
                part.unlink()
        if not self._database.exists():
            self._unfinished.touch()

    def _choose_ports(self) -> tuple[int, int]:
        record = self._folder / "ports.json"
        try:
            remembered = json.loads(record.read_bytes())
        except (FileNotFoundError, ValueError):
            remembered = {}
        port = free_port(prefer=remembered.get("server"))
        ui_port = free_port(prefer=remembered.get("ui"), avoid=port)
        # A write to a full disk would leave it empty, and the next start would take other ports.
        if (chosen := {"server": port, "ui": ui_port}) != remembered:
            record.write_text(json.dumps(chosen))
        return port, ui_port

    @property
    def _database_argument(self) -> str:
        return f"--db-filename={self._database}"

    def _arguments(self, port: int, ui_port: int) -> list[str]:
        return [
            *("server", "start-dev", self._database_argument, f"--ip={LOOPBACK}", f"--port={port}"),
            f"--ui-port={ui_port}" if self._ui else "--headless",
            *tuning_arguments(),
        ]


def temporal_program() -> Path:
    on_path = shutil.which("temporal")
    return Path(on_path) if on_path else _TEMPORAL.installed()
