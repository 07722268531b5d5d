"""A worker. `python worker.py` runs one, for TEMPORAL_ADDRESS or for the stack of this home.

Arguments name task queues to serve as well, for steps that have a `queue`.
"""

import asyncio
import json
import logging
import os
import signal
import sys
from collections.abc import Sequence
from datetime import timedelta
from functools import partial

import uvloop
from temporalio.worker import PollerBehaviorSimpleMaximum, Worker

from stepwell.activities.steps import HEARTBEAT_SECONDS, StepActivities
from stepwell.control.bookkeeping import Bookkeeping
from stepwell.control.hub import Hub
from stepwell.control.ports import implementations
from stepwell.engine.errors import Refused
from stepwell.settings import Settings
from stepwell.workflows.host import WorkflowHost
from stepwell.workflows.run import PipelineRun

_FOREVER = timedelta(days=3650)
# How long a dead worker's runs wait for it before another takes them.
_STICKY_TIMEOUT = timedelta(seconds=2)
_CACHED_RUNS = 500


class PipelineWorker:
    def __init__(self, hub: Hub, queues: Sequence[str] = ()) -> None:
        assert hub.client, "the hub must be connected"
        hub.services |= implementations(hub)
        self._steps = steps = StepActivities(hub)
        worker = partial(
            Worker,
            hub.client,
            max_concurrent_activities=hub.settings.max_steps,
            max_heartbeat_throttle_interval=timedelta(seconds=HEARTBEAT_SECONDS / 2),
            graceful_shutdown_timeout=_FOREVER,
        )
        main = worker(
            task_queue=hub.settings.task_queue,
            workflows=[PipelineRun],
            activities=[*steps.all(), *Bookkeeping(hub).all()],
            interceptors=[WorkflowHost(hub.plans.get_now, hub.log.add, hub.registry)],
            max_cached_workflows=_CACHED_RUNS,
            max_concurrent_local_activities=hub.settings.max_steps,
            max_eager_activity_reservations_per_workflow_task=16,
            sticky_queue_schedule_to_start_timeout=_STICKY_TIMEOUT,
            workflow_task_poller_behavior=PollerBehaviorSimpleMaximum(8),
        )
        self._workers = [main, *(worker(task_queue=queue, activities=[steps.run_body]) for queue in queues)]
        self._running: list[asyncio.Task[None]] = []

    @property
    def running_steps(self) -> int:
        return len(self._steps.running)

    async def start(self) -> None:
        self._running = [asyncio.create_task(worker.run()) for worker in self._workers]
        while not all(worker.is_running for worker in self._workers):
            for failed in (await asyncio.wait(self._running, timeout=0.005))[0]:
                failed.result()

    async def stopped(self) -> None:
        """Returns if the worker stops, and raises if it does so by a fault."""
        for task in (await asyncio.wait(self._running, return_when=asyncio.FIRST_COMPLETED))[0]:
            task.result()

    async def drain(self, seconds: float) -> None:
        """Takes no new steps. Idempotent ones get this long, and then run again elsewhere; the others are awaited."""
        timer = asyncio.get_running_loop().call_later(seconds, partial(self._steps.interrupt, all_steps=False))
        await asyncio.gather(*(worker.shutdown() for worker in self._workers))
        await asyncio.gather(*self._running, *self._steps.running, return_exceptions=True)
        timer.cancel()

    def interrupt_all(self) -> None:
        self._steps.interrupt(all_steps=True)


async def _serve(settings: Settings, queues: Sequence[str]) -> None:
    hub = Hub.open(settings)
    address = settings.temporal_address
    if not address:
        if not settings.stack_file.exists():
            raise Refused("There is no Temporal to work for. Set TEMPORAL_ADDRESS, or run `stepwell up` on this home.")
        stack = json.loads(settings.stack_file.read_text())
        address, hub.url = stack["temporalAddress"], stack["url"]
    await hub.connect(address)
    worker = PipelineWorker(hub, queues)
    asked_to_stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(
            number, lambda: worker.interrupt_all() if asked_to_stop.is_set() else asked_to_stop.set()
        )
    await worker.start()
    print(f"Working for Temporal at {address}.", file=sys.stderr, flush=True)
    waits = [asyncio.create_task(work) for work in (asked_to_stop.wait(), worker.stopped())]
    done, _ = await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
    await worker.drain(settings.drain_seconds)
    await hub.close()
    done.pop().result()


def main() -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(name)s: %(message)s")
    try:
        uvloop.run(_serve(Settings.from_environment(), sys.argv[1:]))
    except Refused as error:
        print(error, file=sys.stderr)
        sys.exit(2)
    # A body that timed out may still sit in a call that cannot be interrupted, and Python would wait for its thread.
    sys.stdout.flush()
    os._exit(0)


if __name__ == "__main__":
    main()
