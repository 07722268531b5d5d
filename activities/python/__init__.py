"""Users' Python, which runs in processes outside the worker.

`bodies` and `host` run `@body` functions, and `script_host` runs a script. `forks`, `protocol` and `remote` serve both.
"""
