"""A command that a test watches while it runs."""

import itertools
import json
import os
import signal
import subprocess
from contextlib import suppress

from support.waiting import wait_for

_numbers = itertools.count()


class Command:
    def __init__(self, arguments, folder, env, stdin=subprocess.DEVNULL):
        name = f".command-{next(_numbers)}"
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
        assert self.process.wait(90) == status, self.out + self.err
        assert "Traceback" not in self.err, self.err
        return self

    def close(self):
        if self.process.poll() is None:
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
