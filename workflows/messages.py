"""What the workflow and its activities say to each other."""

from msgspec import Raw

from ..engine.results import Wait
from ..engine.scheduler.commands import Evaluate, Execute, Keep
from ..engine.scheduler.progress import Ending, RunProgress
from ..engine.values import Data, Value


class RunRef(Data):
    id: str
    workspace: str
    digest: str
    family: str
    """Whose stored values it shares."""
    directory: str


class RunStart(Data):
    """The workflow's input. It names a stored version, and so carries no script."""

    run: RunRef
    template: str
    name: str
    event: str
    input: Value
    url: str | None = None
    queued: bool = False
    """It waits for the `admit` signal."""
    cancel_reason: str | None = None
    progress: RunProgress | None = None
    answered: list[str] = []
    """The waits whose answers the previous history had no room for."""


class BodyCall(Data):
    run: RunRef
    work: Execute
    execution: str | None = None
    """Temporal's id of the execution that made the call. A reset hands pending calls to a new one."""


class ClauseCall(Data):
    run: RunRef
    work: Evaluate


class KeepCall(Data):
    run: RunRef
    work: Keep


class RecordCall(Data):
    answers: Raw
    """Of inline work, as JSON."""


class WaitCall(Data):
    run: RunRef
    wait: Wait
    close: bool = False


class CancelCall(Data):
    run_id: str
    reason: str
    force: bool


class RunEnd(Data):
    run: RunRef
    ending: Ending
    state: Value | None = None
    progress: RunProgress | None = None
    last_seq: int | None = None
    effects: bool = False
