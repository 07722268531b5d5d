"""A process that renders templates. Unlike a thread it can be stopped, and it does not share the server's GIL."""

import pickle
import resource
import signal
import subprocess
import sys
from contextlib import suppress

from ...engine.errors import StepError
from ...engine.jsondata import Json, check_size, encode
from ...engine.limits import MB
from ...engine.templates.renderer import Names, TemplateRenderer

CPU_SECONDS = 2
"""Processor time, so that a busy machine refuses nothing that an idle one would take."""
_MEMORY_BYTES = 2048 * MB

Answer = tuple[Json, str | None]
"""The value, or why there is none."""


def answer_to(source: Json, names: Names) -> Answer:
    try:
        value = TemplateRenderer(names).render(source)
        check_size(len(encode(value)))
    except (StepError, ValueError) as error:
        return None, str(error)
    return value, None


class Host:
    """For one thread at a time. The process starts at its first use, and ends with its input."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None

    def ask(self, source: Json, names: Names) -> Answer:
        # Twice, since the process may have been killed while it was idle.
        for _ in range(2):
            self._process = process = self._process or subprocess.Popen(
                [sys.executable, "-P", "-m", __name__],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                start_new_session=True,
            )
            assert process.stdin and process.stdout
            with suppress(BrokenPipeError, EOFError, pickle.UnpicklingError):
                pickle.dump((source, names), process.stdin)
                process.stdin.flush()
                answer: Answer = pickle.load(process.stdout)
                return answer
            self.close()
            if process.returncode == -signal.SIGPROF:
                return None, f"it took more than the limit of {CPU_SECONDS} s to render. Do this work in a step"
        return None, f"the process that rendered it ended with status {process.returncode}"

    def close(self) -> None:
        if process := self._process:
            self._process = None
            with suppress(BrokenPipeError), process:
                process.kill()


def _serve() -> None:
    # macOS has no such limit.
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_AS, (_MEMORY_BYTES, _MEMORY_BYTES))
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    with suppress(EOFError, BrokenPipeError):
        while True:
            asked = pickle.load(sys.stdin.buffer)
            # The signal ends the process, even in the middle of a call to C.
            signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
            answer = answer_to(*asked)
            signal.setitimer(signal.ITIMER_PROF, 0)
            pickle.dump(answer, sys.stdout.buffer)
            sys.stdout.buffer.flush()
            del asked, answer


if __name__ == "__main__":
    _serve()
