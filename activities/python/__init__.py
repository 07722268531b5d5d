"""Users' Python, which runs in warm processes outside the worker.

`forks`, `host` and `protocol` run in those processes, and need only the standard library. `bodies` is what they run.
"""
