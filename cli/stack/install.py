"""Finds the `temporal` program, and installs it from conda-forge where there is none."""

import shutil
from pathlib import Path

from ...activities.processes.conda import CondaProgram

_REMEDY = "Check the network, put the `temporal` program on PATH, or set TEMPORAL_ADDRESS to a server."
_TEMPORAL = CondaProgram("temporal", "Temporal", "temporalio-cli >=1.7,<2", 48, _REMEDY)


def temporal_program() -> Path:
    on_path = shutil.which("temporal")
    return Path(on_path) if on_path else _TEMPORAL.installed()
