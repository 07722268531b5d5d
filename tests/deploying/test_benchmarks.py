import os
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"


def test_the_quick_form_times_every_step_class():
    command = [sys.executable, BENCHMARKS / "run.py", "--quick", "--peers"]
    done = subprocess.run(command, env=os.environ | {"TEMPORAL_ADDRESS": "127.0.0.1:1"}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("\n| Stepwell, ") == 3


def test_a_wrong_result_gives_no_figure_and_a_missed_target_is_shown(monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)
    workloads, tables = import_module("workloads"), import_module("tables")
    with pytest.raises(ValueError, match="gave 3 where 6 is right"):
        workloads.measure("engine", lambda length: length, lambda width: width)
    rounds = [{"stepwell set": [seconds] * 4} for seconds in (9, 1, 0.1)]
    shown = tables.markdown(tables.medians([*rounds, {"n8n": [2, 9, 30, 0.5]}]), workloads.FULL)
    assert "| 2.00 (target 2: met) | 9.00 (target 10: **missed**) | 30.0 (target 3: met) | 0.50 (target 4:" in shown


def test_the_cases_that_fill_a_store_run_at_a_small_scale():
    command = [sys.executable, BENCHMARKS / "width.py", "--scale", "0.003", "webhooks", "senders", "waiting", "lists"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert all(sizes in done.stdout for sizes in ("2 and 15 in a burst", "3 and 30 suspended", "150 and 1,500 stored"))
