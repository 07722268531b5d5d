"""The environment of a step's processes: the little that programs need, and nothing of the worker's own."""

from collections.abc import Mapping

from ...engine.context import StepContext
from ...engine.errors import StepError
from ...engine.jsondata import Json, as_text


def step_variables(ctx: StepContext, extra: Mapping[str, Json]) -> dict[str, str]:
    given = {name: as_text(value) for name, value in extra.items()}
    for name, value in given.items():
        if not name or "=" in name or "\0" in name:
            raise StepError(f"{name!r} cannot name an environment variable", retry=False)
        if "\0" in value:
            raise StepError(f"env.{name} holds a NUL character, which an environment cannot take", retry=False)
    return {
        **ctx.environment,
        "STEPWELL_RUN_ID": ctx.run_id,
        "STEPWELL_RUN_DIR": str(ctx.run_dir.absolute()),
        "STEPWELL_STEP_ID": ctx.step.id,
        "STEPWELL_ATTEMPT": str(ctx.attempt),
        "STEPWELL_IDEMPOTENCY_KEY": ctx.idempotency_key,
        **given,
    }
