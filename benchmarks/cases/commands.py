"""The command line and the Python client, from the call to its end."""

import json
from functools import partial

from stepwell import Client
from stepwell.formats.yaml_text import write_yaml

from . import Figure, adding, milliseconds


def measure(stack, scaled):
    repeats = scaled(5)

    def file_of(length):
        path = stack.folder / f"{length}.yaml"
        path.write_bytes(write_yaml({"id": f"chain-{length}", "steps": adding(length)}))
        return path

    def run(length, path):
        assert json.loads(stack.cli("run", path, "--json").stdout)["state"] == {"x": length}

    def runs(sizes):
        return [milliseconds(partial(run, length, file_of(length)), repeats) for length in sizes]

    short = 3, scaled(30)
    run(1, file_of(1))
    yield Figure("`--help`", [milliseconds(partial(stack.cli, "--help"), repeats)], "ms", 300)
    for sizes, aim in ((10, scaled(100)), 500), ((scaled(500), scaled(5000)), None):
        times = [milliseconds(partial(stack.cli, "validate", file_of(length)), repeats) for length in sizes]
        yield Figure("`validate`", times, "ms", aim, sizes, "steps")
    yield Figure("`run`, from cold", runs(short), "ms", 4000, short, "steps")
    stack.up()
    yield Figure("`run`, with the stack up", runs(short), "ms", 700, short, "steps")

    with Client(stack.url, token=stack.token) as client:

        def through_client(length, template):
            assert client.run(template)["state"] == {"x": length}

        calls = [partial(through_client, length, stack.publish(*adding(length))) for length in short]
        yield Figure("`Client.run`", [milliseconds(one, repeats) for one in calls], "ms", None, short, "steps")
