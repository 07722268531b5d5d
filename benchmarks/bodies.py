"""The step that Stepwell is timed on, in both execution classes."""

from stepwell import body


@body("benchmark.add")
def add(x: int) -> int:
    return x + 1


@body("benchmark.addPure", pure=True)
def add_pure(x: int) -> int:
    return x + 1
