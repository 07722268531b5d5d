"""Several agents in one step."""

import asyncio
import hashlib
from collections.abc import Sequence

from ...engine.context import StepContext
from ...engine.errors import StepError
from ...engine.jsondata import Json, encode
from ..spaces.models import AgentDispatchPort, AgentRecords, AgentRequest
from .journal import Journal


def schema_of_each(context: StepContext) -> dict[str, Json] | None:
    """What one answer must fit, where the step's output is the list of them."""
    if (schema := context.step.output_schema) is None:
        return None
    if schema.get("type") != "array":
        remedy = "Write it as {type: array, items: ...}"
        raise StepError(f"the output is a list of answers, which `outputSchema` must describe. {remedy}", retry=False)
    if not isinstance(each := schema.get("items"), dict):
        return None
    return {name: schema[name] for name in ("$schema", "$defs", "definitions") if name in schema} | each


async def dispatch_all(context: StepContext, requests: Sequence[AgentRequest], concurrency: int) -> list[Json]:
    """The answers, in order. After a failure no more start; the next attempt asks only those that have not answered."""
    port, waiting = context.service(AgentDispatchPort), iter(enumerate(requests))
    done = await Journal.open(context.service(AgentRecords), f"{context.idempotency_key}/answers")
    answers: list[Json] = [None] * len(requests)
    failures: dict[int, StepError] = {}

    async def work() -> None:
        for index, request in waiting:
            asked = [request.slot, request.agent_id, request.model, request.prompt, request.space_id]
            name = hashlib.sha256(encode(asked)).hexdigest()
            try:
                if name not in done.entries:
                    await done.keep(name, await port.dispatch(request))
                answers[index] = done.entries[name]
                context.progress(len(done.entries), len(requests))
            except StepError as error:
                failures[index] = error
            if failures:
                return

    workers = [asyncio.create_task(work()) for _ in range(min(concurrency, len(requests)))]
    try:
        await asyncio.gather(*workers)
    finally:
        for worker in workers:
            worker.cancel()
        await asyncio.gather(*workers, return_exceptions=True)
    if failures:
        index, first = min(failures.items(), key=lambda failure: (not failure[1].fatal, failure[0]))
        message = f"{requests[index].slot}: {first}"
        raise StepError(message, retry=first.retry, retry_after=first.retry_after, fatal=first.fatal)
    return answers
