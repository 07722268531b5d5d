"""What a Python script costs over a `@body`, warm and in a sandbox, and with many rows."""

from support.steps import step
from support.workspaces import signed_in_as

from . import Figure, milliseconds

_SCRIPT = "pipeline.pythonScript"
_X = {"x": "{{ x | default(0) }}"}
_ADD = {"script": "def main(x): return x + 1", "args": _X}
_ROWS = """
from decimal import Decimal
def main(count): return [{"id": n, "name": f"row {n}", "price": Decimal(n) / 100} for n in range(count)]
"""


def measure(stack, scaled):
    editor, sizes = signed_in_as(stack.up(), "editor"), (scaled(10), scaled(100))

    def each_step(author, key, settings, length):
        template = author.publish(*(step(f"s{n}", key, settings, outputKey="x") for n in range(length)))

        def run():
            assert stack.ended(stack.start(template))["state"]["x"] == length

        return milliseconds(run, 3) / length

    each_step(stack, _SCRIPT, _ADD, 1)
    base = [each_step(stack, "benchmark.add", _X, length) for length in sizes]
    for what, author, settings in (
        ("A warm Python script", stack, _ADD),
        ("An editor's Python script", editor, _ADD),
        ("A Python script with `sandbox: true`", stack, _ADD | {"sandbox": True}),
    ):
        added = [each_step(author, _SCRIPT, settings, length) - body for length, body in zip(sizes, base, strict=True)]
        yield Figure(f"{what}, over a `@body`", added, "ms", 20, sizes, "in a row")

    def passing(count):
        template = stack.publish(
            step("make", _SCRIPT, {"script": _ROWS, "args": {"count": count}}, outputKey="x"),
            step("count", _SCRIPT, {"script": "def main(x): return len(x)", "args": _X}, outputKey="x"),
        )

        def run():
            assert stack.ended(stack.start(template))["state"]["x"] == count

        return milliseconds(run, 3)

    counts = scaled(10_000), scaled(100_000)
    yield Figure("Rows from one Python script to the next", list(map(passing, counts)), "ms", None, counts, "rows")
