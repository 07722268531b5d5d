"""What the scheduler asks of whoever drives it.

Each `Request` is answered exactly once, by its id, also when it has been cancelled.
"""

from dataclasses import dataclass
from typing import TypeAlias

from ..compiled import Clause
from ..results import Resumption, Wait
from ..values import Data, Value
from .progress import Ending, Node, RunStatus


class Turn(Data):
    """One attempt at a step, an item or a round."""

    seq: int
    path: str
    attempt: int
    names: dict[str, Value] = {}
    """On top of the names that its request shares."""
    resumed: Resumption | None = None
    epoch: str = ""
    """Follows that of its request."""

    def id_in(self, run_id: str) -> str:
        """Names its claim, and the wait that it opens."""
        attempt = f"{run_id}.{self.seq}.{self.attempt}"
        return f"{attempt}.{self.resumed.number}" if self.resumed else attempt


class Execute(Data):
    """Run a step's body for each turn, in order. Answer with a Result for each that ran: all, the first few or none."""

    step: str
    turns: list[Turn]
    names: dict[str, Value] = {}
    past_failures: bool = False
    """Whether to go on after a turn that fails. Never go on after one that suspends or stops."""
    epoch: str = ""
    """Part of the idempotency key: it changes when a person has finished work done again."""


class Evaluate(Data):
    """Render a clause. Answer with a Result."""

    step: str
    clause: Clause
    names: dict[str, Value] = {}


class Keep(Data):
    """Make one value of this one, stored if it is large. Answer with a Result."""

    value: Value
    schema_of: str | None = None
    """A step whose outputSchema it must match."""


@dataclass(slots=True)
class Sleep:
    """Answer True at that time, or False once cancelled."""

    until: float
    label: str


@dataclass(slots=True)
class Await:
    """Answer with the Result that someone gives; else with one that is `expired` or `cancelled`."""

    wait: Wait
    path: str
    resumed: bool
    """The wait was already open before the run continued as new."""


@dataclass(slots=True)
class Pause:
    """The scheduler has more to do, and offers a break. Answer None."""


Work: TypeAlias = Execute | Evaluate | Keep | Sleep | Await | Pause


@dataclass(slots=True)
class Request:
    id: int
    work: Work


@dataclass(slots=True)
class Cancel:
    """Do not begin this request if it has not begun."""

    id: int
    interrupt: bool
    """Also stop it if it has."""
    force: bool
    """For a child run: stop its steps even where they are not idempotent."""


@dataclass(slots=True)
class Report:
    status: RunStatus


class Seen(Data):
    """The values that a step could name."""

    values: dict[str, Value] = {}
    unknown: list[str] = []
    """Names whose values cannot be told, as when their writers clash."""


@dataclass(slots=True)
class Opened:
    """A gate has opened. It goes to the store with the log, so nothing of it is in the history."""

    wait_id: str
    seen: Seen


@dataclass(slots=True)
class Finish:
    ending: Ending
    state: Value


Command: TypeAlias = Request | Cancel | Node | Opened | Report | Finish
"""Node and Opened are for the log."""
