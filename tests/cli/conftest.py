"""Drives the real `stepwell` command, as a user would."""

import json
import os
import pty
import subprocess
from contextlib import closing, suppress
from pathlib import Path

import psutil
import pytest

from support.stack import STEPWELL
from support.steps import script
from support.terminal import Command
from support.workspaces import new_workspace


class Terminal:
    """A folder to work in, with the command turned to a stack's home."""

    def __init__(self, stack, folder):
        self.stack, self.folder, self.path = stack, folder, stack.home
        self._commands = []

    def start(self, *arguments, stdin=subprocess.DEVNULL, **env):
        self._commands.append(Command([STEPWELL, *arguments], self.folder, self.stack.env | env, stdin))
        return self._commands[-1]

    def __call__(self, *arguments, status=0, **env):
        return self.start(*arguments, **env).ends(status)

    def up(self, *arguments, **env):
        return self.start("up", "--port", "0", *arguments, **env).says("Stepwell is up")

    def write(self, name, *steps, **fields):
        path = self.folder / f"{name}.json"
        path.write_text(json.dumps({"id": name, "steps": steps, **fields}))
        return path

    def held(self, name="held", **fields):
        """A step that counts its starts in NAME.started, and runs until NAME.free exists."""
        mark = self.folder / name
        return script(name, f"echo >> '{mark}.started'; until [ -e '{mark}.free' ]; do sleep 0.05; done", **fields)

    def starts(self, name="held"):
        path = self.folder / f"{name}.started"
        return path.read_text().count("\n") if path.exists() else 0

    def free(self, name="held"):
        (self.folder / f"{name}.free").touch()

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
        for command in self._commands:
            command.close()


@pytest.fixture
def home(new_stack):
    """A home with no stack."""
    own = new_stack()
    with closing(Terminal(own, own.folder)) as terminal:
        yield terminal
        for process in terminal.processes():
            with suppress(psutil.Error):
                process.kill()


@pytest.fixture
def live(stack, tmp_path):
    """A workspace of its own, in a home that has an `up`."""
    with closing(Terminal(new_workspace(stack), tmp_path)) as terminal:
        yield terminal


@pytest.fixture
def keyboard():
    """A terminal for a command's stdin, and a function that types a line into it."""
    keys, terminal = pty.openpty()
    yield terminal, lambda line: os.write(keys, f"{line}\n".encode())
    os.close(keys)
    os.close(terminal)
