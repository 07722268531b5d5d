"""A file that steps write their effects to."""

from support.steps import script


class Ledger:
    def __init__(self, folder):
        self.path, self.mended = folder / "ledger", folder / "mended"

    def write(self, name, line=None, then="", **fields):
        return script(name, f"echo {line or name} >> '{self.path}'; {then}", **fields)

    def fails_until_mended(self, name, **fields):
        return script(name, f"test -e '{self.mended}'", **fields)

    def mend(self):
        self.mended.touch()

    @property
    def lines(self):
        return self.path.read_text().split() if self.path.exists() else []
