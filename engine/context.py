"""What a body may take (`StepContext`) and what it may give back (`StepResult`)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Protocol, TypeVar

from .definition import Step
from .jsondata import Json

Service = TypeVar("Service")
Stream = Literal["stdout", "stderr", "log"]


@dataclass(frozen=True)
class Suspend:
    """Parks the step, holding no worker, until a time comes or someone answers."""

    kind: str
    """`timer`; or what will answer: `gate`, `event`, `run`, or a kind of your own."""
    seconds: float | None = None
    until: float | None = None
    """For a timer, one of `seconds` from now and `until`, in seconds since the epoch."""
    topic: str | None = None
    """What those who answer look the wait up by."""
    details: Json = None
    """For a timer, the step's output once the time is up. Keep it small: it stays in the history."""
    safety_net: bool = True
    """Whether `suspendedStepTimeout` limits it. That never limits a timer or a child run."""
    rerun: bool = False
    """For Stepwell's own bodies: at that time, or else with the answer, the body runs again in the same attempt."""


@dataclass(frozen=True)
class StepResult:
    output: Json = None
    route: str | Sequence[str] | None = None
    writes: Mapping[str, Json] = field(default_factory=dict)
    """Further state keys, each overridden. The body declares them in `writes`."""
    stop: bool = False
    """Nothing new starts, and the run completes."""
    suspend: Suspend | None = None


class StepContext(Protocol):
    """A body gets one by annotating a parameter with this type. It may be used from any thread."""

    @property
    def workspace_id(self) -> str: ...

    @property
    def run_id(self) -> str: ...

    @property
    def step(self) -> Step:
        """The step as its file has it."""

    @property
    def attempt(self) -> int:
        """From 1. Running again after a crash does not count."""

    @property
    def opening_id(self) -> str:
        """Names this one attempt at this item or round, and stays the same after a crash."""

    @property
    def idempotency_key(self) -> str:
        """The same for every attempt, also in a retried run; different for each step, item and round."""

    @property
    def may_return(self) -> bool:
        """Whether the step is directly inside `repeat`, so that its work can be sent back for another round."""

    @property
    def run_dir(self) -> Path:
        """The run's own directory, with the pipeline's `files`."""

    @property
    def environment(self) -> Mapping[str, str]:
        """The variables that the pipeline names in `passEnv`."""

    def read(self, name: str, default: Json = None) -> Json:
        """A name from the state or the input. The body declares it in `reads`."""

    def render(self, template: Json) -> Json:
        """Renders a template from a setting that the body takes `unrendered`."""

    def render_with(self, template: Json, names: Mapping[str, Json]) -> Json:
        """As `render`, with further names."""

    def secret(self, name: str) -> str:
        """A workspace secret. From then on it is masked in this step's log, error and output."""

    def log(self, message: object) -> None:
        """Adds a line to the step's log. Never blocks."""

    def write(self, stream: Stream, text: str) -> None:
        """Adds text to the step's log as it is, with no newline. Never blocks."""

    def progress(self, done: float, total: float | None = None, message: str = "") -> None:
        """Says how far a long step has come."""

    def check_budget(self) -> None:
        """Call it before spending: it fails the run if a budget is spent. May block."""

    def report_cost(self, usd: float | None, *, input_tokens: int = 0, output_tokens: int = 0, model: str = "") -> None:
        """Adds what was paid, or None for an unknown price. Then fails the run if it was past its budget. May block."""

    def service(self, kind: type[Service]) -> Service:
        """Makes one of Stepwell's own services for this step, as `kind(services, context)`. Only on a worker."""
