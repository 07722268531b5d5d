"""Runs that an earlier Stepwell began must go on under this one. See docs/changing-the-interpreter.md."""

import asyncio
import gc
import gzip
import json

import msgspec
import pytest
from temporalio.client import WorkflowHistory
from temporalio.worker import Replayer
from temporalio.workflow import NondeterminismError

from stepwell.activities.registry import load_registry
from stepwell.engine.plan import LockedVersion, Plan
from stepwell.engine.scheduler.progress import Node
from stepwell.engine.scheduler.runtime import Runtime
from stepwell.workflows import interpreter
from stepwell.workflows.host import WorkflowHost
from stepwell.workflows.payloads import data_converter
from stepwell.workflows.run import PipelineRun
from support.histories import FOLDER, PATHS, outline


class SavedPayloads:
    def __init__(self, stored):
        self._stored = stored

    async def put(self, run_id, data):
        return "a replay sends nothing"

    async def get(self, reference):
        return self._stored[reference.split()[-1]].encode()

    async def load_plan(self, workspace, digest):
        pass


def saved(name):
    return json.loads(gzip.decompress((FOLDER / f"{name}.json.gz").read_bytes()))


def replay(recording):
    """Gives the outline of the log that the replay wrote."""
    plan, nodes = Plan(msgspec.convert(recording["locked"], LockedVersion)), {}

    def log(run_id, entry):
        if isinstance(entry, Node):
            nodes[entry.seq] = entry.seq, entry.path, entry.status.value

    replayer = Replayer(
        workflows=[PipelineRun],
        interceptors=[WorkflowHost(lambda workspace, digest: plan, log, load_registry())],
        data_converter=data_converter(SavedPayloads(recording["stored"])),
    )
    # As a worker does. Or collecting what earlier tests have left counts against the workflow's two seconds.
    gc.freeze()
    try:
        for history in recording["histories"]:
            asyncio.run(replayer.replay_workflow(WorkflowHistory.from_json(recording["runId"], history)))
    finally:
        gc.unfreeze()
    return outline(nodes.values())


@pytest.mark.parametrize("name", sorted({*PATHS, *(file.name.split(".")[0] for file in FOLDER.iterdir())}))
def test_a_saved_history_replays_and_writes_the_same_log(name):
    recording = saved(name)
    assert replay(recording) == recording["log"]


def test_the_histories_hold_the_paths_that_are_easy_to_miss():
    assert len(saved("continue_as_new")["histories"]) > 1
    assert "stepwell-stored" in json.dumps(saved("stored_payloads")["histories"])
    assert any("core_patch" in json.dumps(one) for one in saved("answers_past_a_history")["histories"])
    assert "stepwell.breathe" in json.dumps(saved("local")["histories"])
    assert '"admit"' in json.dumps(saved("queue")["histories"])
    assert '"windDown"' in json.dumps(saved("wind_down")["histories"])


def test_a_change_in_what_the_interpreter_calls_fails_the_replay(monkeypatch):
    monkeypatch.setattr(interpreter, "_CALLS_A_TASK", 10)
    with pytest.raises(NondeterminismError):
        replay(saved("local"))


def test_a_change_that_temporal_cannot_see_shows_in_the_log(monkeypatch):
    # Claims and gates are named by their nodes' numbers, which no command carries.
    opening = Runtime.open

    def open_with_a_gap(self, progress):
        self.progress.last_seq += not progress.seq
        opening(self, progress)

    monkeypatch.setattr(Runtime, "open", open_with_a_gap)
    recording = saved("activity")
    assert replay(recording) != recording["log"]
