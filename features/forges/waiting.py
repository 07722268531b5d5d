"""How a step waits for a forge: it holds no worker, and runs again to have another look."""

import time
from typing import cast

from ...engine.bodies import StepContext, StepResult, Suspend
from ...engine.invocation import Invocation

_LONGEST_PAUSE = 55


def looks_so_far(context: StepContext) -> int:
    resumption = cast(Invocation, context).turn.resumed
    return resumption.number if resumption else 0


def look_again(context: StepContext, waits_for: str) -> StepResult:
    pause = min(2 ** min(looks_so_far(context), 6), _LONGEST_PAUSE)
    return StepResult(suspend=Suspend(waits_for, until=time.time() + pause, rerun=True))
