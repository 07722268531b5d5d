"""Short ways to write Control Center's files, and to run them on the scheduler alone."""

import json

from stepwell.engine.compiled import CompiledPipeline, lock
from stepwell.formats.registry import read_pipeline
from support.simulating import REGISTRY, Rehearsal


def node(name, body, *sources, kind="listen", wait=None, **config):
    """A source is an id, or `ID:ROUTE`. Keys that `config` does not have go into its `extras`."""
    fields = "prompt script agentId inputKeys outputKey outputSchema reducer continueOnFail timeoutMs retryPolicy"
    extras = {key: config.pop(key) for key in [*config] if key not in fields.split()}
    split = (source.partition(":") for source in sources)
    links = [{"source_step_ids": [source], "route_key": route or None} for source, _, route in split]
    step = {"id": name, "kind": "join" if wait else kind, "body_key": body, "triggers": links}
    return step | {"wait_for_step_ids": wait or [], "config": config | {"extras": extras}}


def start(name="go", **extras):
    return node(name, "pipeline.trigger", kind="trigger", **extras)


def bash(name, script, *sources, **config):
    return node(name, "pipeline.bashScript", *sources, script=script, **{"outputKey": name, **config})


def give(name, value, *sources, **config):
    """Stepwell's own bodies take their settings from `extras`."""
    return node(name, "pipeline.set", *sources, value=value, **{"outputKey": name, **config})


def router(name, *sources, **extras):
    return node(name, "pipeline.condition", *sources, kind="router", **extras)


def end(*sources, name="end"):
    return node(name, "_terminal", *sources, kind="terminal")


def file_of(*steps, **fields):
    return {"export_schema": 1, "template_id": "imported", "workspace_id": "w", "name": "It", "steps": steps, **fields}


def read(file):
    return read_pipeline(file if isinstance(file, bytes) else json.dumps(file, indent=1).encode(), REGISTRY)


def play(file, input=None, **options):
    rehearsal = Rehearsal(CompiledPipeline(lock(read(file).require(), REGISTRY)), input, **options)
    rehearsal.run()
    return rehearsal
