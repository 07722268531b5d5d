import asyncio
import random
from collections import Counter

import pytest

from stepwell.activities.slots import Holder, Slots


def take_all(slots, holders):
    return [slot for holder in holders if (slot := slots.try_take(holder))]


def test_no_run_pipeline_or_workspace_takes_every_slot():
    slots = Slots(200)
    assert len(take_all(slots, [Holder("a", "wide", "one")] * 250)) == 150
    assert len(take_all(slots, [Holder("a", "wide", "two")] * 250)) == 5
    assert len(take_all(slots, (Holder("a", "wide", f"run{n}") for n in range(250)))) == 5
    assert len(take_all(slots, (Holder("a", f"pipeline{n}", f"other{n}") for n in range(250)))) == 30
    assert len(take_all(slots, (Holder("b", "small", f"small{n}") for n in range(250)))) == 10


@pytest.mark.parametrize("size", [1, 2, 3])
def test_a_few_slots_can_all_go_to_one_run(size):
    assert len(take_all(Slots(size), [Holder("a", "p", "run")] * 9)) == size


def test_a_freed_slot_goes_to_the_workspace_and_then_the_run_that_holds_fewest():
    async def order():
        slots, began = Slots(3), []
        wide = Holder("a", "p", "wide")
        held = take_all(slots, [wide] * 3)

        async def wait(holder):
            await slots.take(holder)
            began.append(holder.family)

        waiting = [asyncio.create_task(wait(one)) for one in (wide, Holder("a", "p", "small"), Holder("b", "p", "far"))]
        await asyncio.sleep(0)
        for slot in held:
            slots.give_back(slot)
        await asyncio.gather(*waiting)
        return began

    assert asyncio.run(order()) == ["far", "small", "wide"]


@pytest.mark.parametrize("seed", range(20))
def test_slots_are_never_exceeded_or_lost_whoever_gives_up_waiting(seed):
    chance, size = random.Random(seed), random.Random(seed).choice([1, 4, 9, 40])

    async def play():
        slots, now = Slots(size), Counter()

        async def use(holder):
            slot = await slots.take(holder)
            now["held"] += 1
            try:
                assert now["held"] <= size
                for _ in range(chance.randrange(20)):
                    await asyncio.sleep(0)
            finally:
                now["held"] -= 1
                slots.give_back(slot)

        tasks = []
        for _ in range(300):
            workspace, pipeline = chance.choice("ab"), chance.choice("pqr")
            tasks.append(
                asyncio.create_task(use(Holder(workspace, pipeline, workspace + pipeline + chance.choice("12"))))
            )
            if chance.random() < 0.3:
                chance.choice(tasks).cancel()
            if chance.random() < 0.3:
                await asyncio.sleep(0)
        await asyncio.wait_for(asyncio.wait(tasks), 20)
        assert not [task.exception() for task in tasks if not task.cancelled() and task.exception()]
        return len(take_all(slots, (Holder(str(n), "p", str(n)) for n in range(100))))

    assert asyncio.run(play()) == size
