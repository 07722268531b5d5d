"""An MCP server, through which an assistant works with pipelines under a token's role.

It has no tool that decides a gate or emits an event, and none that reads a file or runs a pipeline that nobody has
published.
"""

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError

from ..app import load_registry
from ..engine.errors import StepwellError
from ..formats.registry import read_pipeline
from ..settings import Settings
from ..testing.suites import Suite
from .bulk import request_bulk
from .client import Api, route
from .output import Record, fault_as_json
from .run_filters import run_query

P = ParamSpec("P")
T = TypeVar("T")

_LOG_CHARS = 20_000
_MOST_LISTED = 200
_LONGEST_WAIT = 50


def build_server(api: Api, settings: Settings) -> MCPServer[Any]:
    server: MCPServer[Any] = MCPServer("stepwell", instructions="Durable pipelines. Only people decide their gates.")
    registry = load_registry(settings.bodies)

    def tool(function: Callable[P, T]) -> None:
        @wraps(function)
        def with_causes(*args: P.args, **kwargs: P.kwargs) -> T:
            try:
                return function(*args, **kwargs)
            except StepwellError as error:
                raise ToolError(str(error)) from None

        server.tool()(with_causes)

    @tool
    def list_pipelines() -> Record:
        """The published pipelines."""
        return {"items": list(api.items("/templates"))}

    @tool
    def get_pipeline(id: str) -> Record:
        """A published pipeline, with its inputs and steps."""
        return api.get(route("templates", id))

    @tool
    def describe_bodies(key: str | None = None) -> Record:
        """What a step's `bodyKey` can be; or for one key, the JSON Schema of its `with`."""
        if key and key in registry:
            return registry[key].settings_model.model_json_schema()
        return {name: body.summary for name, body in sorted(registry.items())}

    @tool
    def validate_pipeline(source: str) -> Record:
        """Checks the text of a pipeline file, and gives every fault with its line and remedy."""
        read = read_pipeline(source.encode(), registry)
        return {"valid": read.definition is not None, "faults": [fault_as_json(fault) for fault in read.faults]}

    @tool
    def test_pipeline(source: str, cases: str) -> Record:
        """Runs cases on the text of a pipeline file, with no side effects.

        `cases` is YAML such as: {cases: [{name: a, input: {}, steps: {ID: {output: 1}}, expect: {state: {k: 1}}}]}
        """
        suite = Suite(Path("cases"), texts=(cases.encode(), source.encode()))
        return suite.report([suite.play(case) for case in suite.cases])

    @tool
    def start_run(
        id: str, input: dict[str, Any] | None = None, dry_run: bool = False, wait_seconds: float = 10
    ) -> Record:
        """Starts a published pipeline, and gives the run when it ends or the wait is over."""
        path, wait = route("templates", id, "runs"), min(wait_seconds, _LONGEST_WAIT)
        return api.request("POST", path, params={"wait": wait}, json={"input": input, "dryRun": dry_run})

    @tool
    def list_runs(
        pipeline_id: str | None = None,
        status: str | None = None,
        q: str | None = None,
        labels: dict[str, str] | None = None,
        since: str | None = None,
        until: str | None = None,
        started_by: str | None = None,
        event: str | None = None,
        retried: bool | None = None,
        limit: int = 20,
        cursor: str | None = None,
    ) -> Record:
        """The newest runs that match. Unless `next` is null there are more: give it as `cursor` to get them.

        `q` is a run's id, or text in its title, labels, input or error. `since` and `until` are a day, a time, or how
        long ago, as in 12h.
        """
        query = run_query(pipeline_id, status, q, labels, since, until, started_by, event, retried)
        return api.get("/runs", **query, limit=min(limit, _MOST_LISTED), cursor=cursor or None)

    @tool
    def retry_runs(ids: list[str], published_version: bool = False, dry_run: bool = False) -> Record:
        """Retries failed or cancelled runs, keeping what they finished. With `published_version`, under that one.

        A run that has been retried is passed over. One that would repeat a step that is not idempotent is refused:
        only a person can force that.
        """
        version = "published" if published_version else None
        return request_bulk(api, "retry", {"ids": ids, "version": version, "dryRun": dry_run})

    @tool
    def cancel_runs(ids: list[str], dry_run: bool = False) -> Record:
        """Cancels runs. One that has ended is passed over."""
        return request_bulk(api, "cancel", {"ids": ids, "dryRun": dry_run})

    @tool
    def get_run(id: str, wait_seconds: float = 0) -> Record:
        """A run's status, state and steps, and the gates at which it waits for a person.

        `moreGates` says that only the oldest gates are given.
        """
        run = api.get(route("runs", id), wait=min(wait_seconds, _LONGEST_WAIT))
        gates = api.get("/gates", runId=run["id"], limit=_MOST_LISTED)
        return run | {"gates": gates["items"], "moreGates": gates["next"] is not None}

    @tool
    def get_gate(gate_id: str) -> Record:
        """What a gate asks a person to approve: its prompt, what it shows, its values, earlier rounds and votes."""
        return api.get(route("gates", gate_id))

    @tool
    def get_log(run_id: str, step_id: str | None = None) -> str:
        """The end of what a run, or one of its steps, printed."""
        text, whole = "", 0
        for chunk in api.items(route("runs", run_id, "logs"), stepId=step_id):
            text, whole = (text + chunk["text"])[-_LOG_CHARS:], whole + len(chunk["text"])
        return f"[The first {whole - len(text):,} characters are left out.]\n{text}" if whole > len(text) else text

    return server
