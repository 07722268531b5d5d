"""A steady stream of small runs, each with a step of every kind, none of which may fail or be lost."""

import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx2

from support.stack import ok
from support.steps import put, script, step
from support.triggers import unique
from support.waiting import wait_for


class SmallRuns:
    """Within its block, starts a run every `gap` seconds on average, however slowly they end."""

    def __init__(self, stack, seed, gap=0.25):
        self.stack, self.ledger = stack, stack.folder / unique("small")
        self.may_be_refused = False
        """During a shortage, a start that gets no answer or a 503 is sent again."""
        self._chance, self._gap = random.Random(seed), gap
        self._runs, self._adding, self._done = [], threading.Lock(), threading.Event()
        self._pool, self._starter = ThreadPoolExecutor(16), threading.Thread(target=self._keep_starting, daemon=True)

        def note(name, **fields):
            return step(name, "test.append", {"path": str(self.ledger), "line": f"{name} {{{{ n }}}}"}, **fields)

        self.template = stack.publish(
            step("python", "test.add", {"x": "{{ n }}"}, outputKey="a"),
            step("pure", "test.addPure", {"x": "{{ a }}"}, outputKey="b"),
            put("c", "{{ b + 1 }}"),
            script("d", "echo $(( {{ c }} + 1 ))", "json"),
            note("pay", idempotent=False),
            finally_=[note("tidy")],
            inputs=[{"key": "n", "type": "number"}],
        )

    def __enter__(self):
        self._starter.start()
        self.go_on(1)
        return self

    def __exit__(self, kind, *_):
        self._done.set()
        self._starter.join()
        self._pool.shutdown(wait=not kind, cancel_futures=bool(kind))
        if kind:
            return
        numbers = range(len(self.seconds()))
        stored = Counter(run["status"] for run in self.stack.items("/runs", templateId=self.template))
        assert stored == {"completed": len(numbers)}, "each start is one run"
        lines = self.ledger.read_text().splitlines()
        assert sorted(line for line in lines if "pay" in line) == sorted(f"pay {n}" for n in numbers)
        assert {line for line in lines if "tidy" in line} == {f"tidy {n}" for n in numbers}

    def __len__(self):
        return len(self._runs)

    def seconds(self):
        """Of each run, from when it was due to start until its end was known."""
        return [run.result() for run in self._runs]

    def add(self):
        with self._adding:
            self._runs.append(self._pool.submit(self._run, len(self._runs), time.monotonic()))

    def go_on(self, count=4):
        """Waits until so many runs have both begun and completed from now on."""
        wanted = len(self) + count
        wait_for(lambda: len(self) >= wanted, 60 + 4 * count * self._gap)
        for run in self._runs[:wanted]:
            run.result()

    def _keep_starting(self):
        while not self._done.wait(self._chance.uniform(0, 2 * self._gap)):
            self.add()

    def _run(self, n, due):
        request = {"input": {"n": n}, "dedupeKey": str(n)}
        started = self._ask("POST", f"/templates/{self.template}/runs", json=request)
        run = self._ask("GET", f"/runs/{started['id']}", params={"wait": 100})
        assert (run["status"], run["error"], run["state"].get("d")) == ("completed", None, n + 4), run
        return time.monotonic() - due

    def _ask(self, method, path, **options):
        def answer():
            if not self.may_be_refused:
                return self.stack.api.request(method, path, **options)
            with suppress(httpx2.TransportError):
                if (response := self.stack.api.request(method, path, **options)).status_code != 503:
                    return response
            return time.sleep(0.25)

        return ok(wait_for(answer, 100))
