"""Real sandboxes, for a home in which no stack runs."""

from contextlib import aclosing
from dataclasses import replace
from types import SimpleNamespace

import uvloop

from stepwell.activities.processes.launcher import run_captured
from stepwell.activities.processes.sandbox import Confinement
from stepwell.settings import Settings


class Step:
    """The little of a step's context that `Confinement` uses."""

    workspace_id = "default"

    def __init__(self, home, directory="run-1", **settings):
        home.mkdir(parents=True, exist_ok=True)
        self.settings = replace(Settings(home, f"sqlite:///{home}/stepwell.db"), **settings)
        self.scope = SimpleNamespace(run=SimpleNamespace(directory=directory))
        self.notes = []
        self.log = self.notes.append

    def service(self, kind):
        return kind(SimpleNamespace(settings=self.settings), self)

    def confinement(self, *mounts, **options):
        return aclosing(Confinement(self, mounts, **options))

    def bash(self, script, *mounts, cwd="/", env=None, **options):
        async def once():
            async with self.confinement(*mounts, **options) as confinement:
                return await run_in(confinement, ["bash", "-c", script], cwd=cwd, env=env)

        return uvloop.run(once())


async def run_in(confinement, command, cwd="/", env=None):
    """Its `stdout` is text."""
    launch = await confinement.program(command, {name: str(value) for name, value in (env or {}).items()})
    done = await run_captured(launch.command, env=launch.environment, cwd=cwd, sandbox=launch.sandbox)
    return done._replace(stdout=done.stdout.decode())
