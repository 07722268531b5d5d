from support.steps import step
from support.waiting import wait_for

ONCE = {"idempotent": False}
BEGAN, ENDED = ["began"], ["began", "ended"]


class Traces:
    """Steps that leave a trace, and wait until they are let go."""

    def __init__(self, folder):
        self.folder = folder

    def held(self, name, body_key="test.hold", **fields):
        return step(name, body_key, {"folder": str(self.folder), "name": name}, outputKey=name, **fields)

    def quick(self, name, **fields):
        self.let_go(name)
        return self.held(name, **fields)

    def let_go(self, *names):
        for name in names:
            (self.folder / f"{name}.go").touch()

    def __getitem__(self, name):
        return (self.folder / name).read_text().split() if (self.folder / name).exists() else []

    def wait(self, *names, lines=BEGAN):
        wait_for(lambda: all(self[name] == lines for name in names))
