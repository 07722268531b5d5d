"""Drives the real `stepwell` command, as a user would."""

import json
import os
import pty
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from support.stack import STEPWELL
from support.waiting import wait_for

EXAMPLES = Path(__file__).parents[2] / "examples"


class Command:
    def __init__(self, arguments, folder, name, env, stdin):
        self._out, self._err = folder / f"{name}.out", folder / f"{name}.err"
        with self._out.open("wb") as out, self._err.open("wb") as err:
            self.process = subprocess.Popen(
                arguments, stdin=stdin, stdout=out, stderr=err, cwd=folder, env=env, start_new_session=True
            )

    @property
    def out(self):
        return self._out.read_text()

    @property
    def err(self):
        return self._err.read_text()

    @property
    def json(self):
        return json.loads(self.out)

    def says(self, text, times=1):
        wait_for(lambda: (self.out + self.err).count(text) >= times or self.process.poll() is not None)
        assert (self.out + self.err).count(text) >= times, self.out + self.err
        return self

    @property
    def run_id(self):
        return self.says(": run ").err.split(": run ")[1].split()[0]

    def ctrl_c(self):
        os.killpg(self.process.pid, signal.SIGINT)

    def ends(self, status=0):
        assert self.process.wait(60) == status, self.out + self.err
        assert "Traceback" not in self.err, self.err
        return self


class Home:
    """A STEPWELL_HOME, and a folder to work in."""

    examples = EXAMPLES
    wait_for = staticmethod(wait_for)

    def __init__(self, folder, **env):
        self.folder = folder
        self.path = folder / "home"
        inherited = {key: value for key, value in os.environ.items() if not key.startswith(("STEPWELL_", "TEMPORAL_"))}
        self.env = {**inherited, "STEPWELL_HOME": str(self.path), **env}
        # Dozens of short processes import the same modules, so they share one cache of bytecode.
        self.env.pop("PYTHONDONTWRITEBYTECODE", None)
        self._commands = []

    def start(self, *arguments, stdin=subprocess.DEVNULL, **env):
        command = Command([STEPWELL, *arguments], self.folder, len(self._commands), self.env | env, stdin)
        self._commands.append(command)
        return command

    def __call__(self, *arguments, status=0, **env):
        return self.start(*arguments, **env).ends(status)

    def up(self, *arguments, **env):
        return self.start("up", "--port", "0", *arguments, **env).says("Stepwell is up")

    def write(self, name, *steps, **fields):
        path = self.folder / f"{name}.json"
        path.write_text(json.dumps({"id": name, "steps": steps, **fields}))
        return path

    @staticmethod
    def script(name, text, **fields):
        return {"id": name, "bodyKey": "pipeline.bashScript", "with": {"script": text}, "outputKey": name, **fields}

    @staticmethod
    def gate(name="ask", **settings):
        return {"id": name, "bodyKey": "human.gate", "with": {"prompt": "Go on?", **settings}, "outputKey": name}

    def held(self, name="held", **fields):
        """A step that counts its starts in NAME.started, and runs until NAME.free exists."""
        mark = self.folder / name
        return self.script(name, f"echo >> '{mark}.started'; until [ -e '{mark}.free' ]; do sleep 0.05; done", **fields)

    def starts(self, name="held"):
        path = self.folder / f"{name}.started"
        return path.read_text().count("\n") if path.exists() else 0

    def free(self, name="held"):
        (self.folder / f"{name}.free").touch()

    @property
    def stack(self):
        return json.loads((self.path / "stack.json").read_text())

    def processes(self):
        """Every live process that was started for this home."""
        found = []
        for process in psutil.process_iter(["name"]):
            with suppress(psutil.Error):
                ours = process.environ().get("STEPWELL_HOME") == str(self.path)
                if ours or Path(process.cwd()).is_relative_to(self.path):
                    found.append(process)
        return found

    def temporal_servers(self):
        return [process.pid for process in self.processes() if process.info["name"] == "temporal"]

    def close(self):
        for process in self.processes():
            with suppress(psutil.Error):
                process.kill()
        for command in self._commands:
            command.process.wait()


@pytest.fixture
def new_home(tmp_path_factory):
    homes = []

    def make():
        homes.append(Home(tmp_path_factory.mktemp("cli")))
        return homes[-1]

    yield make
    for home in homes:
        home.close()


@pytest.fixture
def home(new_home):
    """A home with no stack."""
    return new_home()


@pytest.fixture(scope="session")
def live(tmp_path_factory):
    """A home with an `up`, shared by the tests that leave it running."""
    home = Home(tmp_path_factory.mktemp("live"))
    try:
        home.up(STEPWELL_BODIES=str(EXAMPLES / "words.py"))
        yield home
    finally:
        home.close()


@pytest.fixture
def keyboard():
    """A terminal for a command's stdin, and a function that types a line into it."""
    keys, terminal = pty.openpty()
    yield terminal, lambda line: os.write(keys, f"{line}\n".encode())
    os.close(keys)
    os.close(terminal)
