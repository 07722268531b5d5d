"""A whole stack whose disk or descriptors are used up: no step fails, and it goes on with no restart."""

import os
import signal
from contextlib import closing

import httpx2
import pytest

from support.shortages import StackWithFewDescriptors, fill, no_descriptors, small_disk
from support.stack import Stack, ok
from support.steps import for_each, script
from support.waiting import wait_for


class Payments:
    """Runs that wait to be let go, and then pay once and tidy up, in a ledger that is on another disk."""

    def __init__(self, stack, folder):
        self._stack, self._ledger, self._go = stack, folder / "ledger", folder / "go"
        self._ledger.touch()
        self.runs = []
        self.template = stack.publish(
            script("hold", f"{self._note('held')}; until [ -e {self._go} ]; do sleep 0.05; done"),
            script("pay", self._note("paid"), idempotent=False),
            finally_=[script("tidy", self._note("tidied"), idempotent=False)],
        )

    def _note(self, word):
        return f'echo "{word} $STEPWELL_RUN_ID" >> {self._ledger}'

    def noted(self, word):
        return sorted(line.split()[1] for line in self._ledger.read_text().splitlines() if line.startswith(word))

    def hold(self, count):
        self.runs += [self._stack.start(self.template) for _ in range(count)]
        wait_for(lambda: len(self.noted("held")) == count)

    def let_go(self):
        self._go.touch()

    def check(self):
        for run in self.runs:
            self._stack.ended(run)
        assert self.noted("paid") == self.noted("tidied") == sorted(run["id"] for run in self.runs)


def health(stack):
    return stack.api.get(f"{stack.url}/healthz")


@pytest.fixture
def on_small_disk(tmp_path):
    with small_disk(tmp_path / "home"), closing(Stack(tmp_path)) as stack:
        yield stack.up()


def test_runs_wait_out_a_full_disk(on_small_disk, tmp_path):
    stack = on_small_disk
    payments = Payments(stack, tmp_path)
    payments.hold(4)
    with fill(stack.home):
        payments.let_go()
        wait_for(lambda: health(stack).status_code == 503)
        # A write to the store may find out a moment sooner.
        wait_for(lambda: "the disk of STEPWELL_HOME is full" in health(stack).text)
        if stack.database_url.startswith("sqlite"):
            while (answer := stack.api.post(f"/templates/{payments.template}/runs", json={})).is_success:
                payments.runs.append(ok(answer))
            assert answer.status_code == 503
            assert "is full" in answer.json()["detail"]
        assert "the disk of STEPWELL_HOME is full" in stack.cli("doctor", status=1).stdout
        wait_for(lambda: "Steps wait" in stack.log_file.read_text())
    payments.runs.append(stack.start(payments.template))
    payments.check()
    wait_for(lambda: health(stack).is_success and "Steps go on" in stack.log_file.read_text())
    assert stack.log_file.read_text().count("Steps wait") == 1


def test_temporal_that_dies_on_a_full_disk_is_started_once_there_is_room(on_small_disk, tmp_path):
    stack = on_small_disk
    payments = Payments(stack, tmp_path)
    payments.hold(1)
    with fill(stack.home):
        wait_for(lambda: health(stack).status_code == 503)
        os.kill(stack.addresses["temporalPid"], signal.SIGKILL)
        payments.let_go()
        assert "answers at" not in stack.cli("doctor", status=1).stdout
    payments.check()


def test_runs_wait_while_the_process_can_open_nothing(tmp_path):
    with closing(Stack(tmp_path)) as stack:
        payments = Payments(stack.up(), tmp_path)
        payments.hold(4)
        with no_descriptors(stack.process.pid):
            payments.let_go()
            wait_for(lambda: "Steps wait, since the process is out of file" in stack.log_file.read_text())
            assert "out of file descriptors" in health(stack).json()["detail"]
            with stack.client(stack.token) as newcomer, pytest.raises(httpx2.TransportError):
                newcomer.get("/runs", timeout=1)
        stack.api = stack.client(stack.token)
        payments.check()


def test_a_wide_loop_fails_no_neighbour_under_a_hard_limit_of_256_descriptors(tmp_path):
    with closing(StackWithFewDescriptors(tmp_path)) as stack:
        payments = Payments(stack.up(), tmp_path)
        wide = stack.begin(for_each(list(range(100)), script("nap", "sleep 0.5"), concurrency=100))
        payments.let_go()
        payments.runs += [stack.start(payments.template) for _ in range(5)]
        payments.check()
        stack.ended(wide)
        assert "a worker runs 16 steps at once" in stack.log_file.read_text()


def test_an_artifact_waits_until_its_copy_fits(on_small_disk):
    stack = on_small_disk
    (ballast := stack.home / "ballast").write_bytes(bytes(60 * 2**20))
    run = stack.begin(script("report", "head -c 35000000 /dev/zero > out", idempotent=False, artifacts=["out"]))
    wait_for(lambda: "no room for a copy of the artifact out" in stack.logs(run))
    assert health(stack).is_success
    ballast.unlink()
    stack.ended(run)
    assert [file.stat().st_size for file in stack.home.glob("artifacts/*/*")] == [35_000_000]
