from stepwell import StepContext, StepResult, body
from stepwell.engine.bodies import Suspend

# These stand for built-in bodies, which run in the worker and are known by their module.
__name__ = "stepwell.test_resuming"


@body("test.resuming", idempotent=False)
def resuming(context: StepContext, waits: list[float | str]):
    """Suspends for each of `waits` in turn, seconds or an event's name. Gives how often it was resumed."""
    done = context.turn.resumed.number if context.turn.resumed else 0
    if done == len(waits):
        return done
    if isinstance(waits[done], str):
        return StepResult(suspend=Suspend("event", topic=waits[done], details={}, rerun=True))
    return StepResult(suspend=Suspend("pause", seconds=waits[done], rerun=True))


@body("test.oldPause", idempotent=False)
async def old_pause(context: StepContext, piece: str, version: str, action: str, props: dict, details: dict):
    """Runs a piece's action, and suspends for its pause as 0.1.0 did."""
    from stepwell.features.activepieces.node.pieces import run_action

    done = await run_action(context, piece=piece, version=version, action=action, props=props)
    if not done.suspend:
        return done
    until = done.suspend.until
    return StepResult(
        suspend=Suspend("piece", topic="time" if until else "callback", details={"until": until, **details})
    )
