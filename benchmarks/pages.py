"""How long the web UI takes to open large runs: `uv run python benchmarks/pages.py`. It needs chromium.

Each time is from asking for the address, with an empty browser cache, until the thing itself is on the page.
"""

import shutil
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.browser import Visitor
from support.stack import Stack
from support.steps import for_each, put, script


def cases(stack):
    wide = [put(f"s{n}", n, after=[f"s{m}" for m in (n - 10, n - 9) if m >= 0]) for n in range(500)]
    yield "a graph of 500 steps", stack.run(*wide), "", lambda page: page.locator("[data-step]").first.wait_for()

    text = "awk 'BEGIN { for (n = 1; n <= 500000; n++) printf \"%099d\\n\", n }' >&2; echo the end >&2"
    run = stack.run(script("loud", text))
    yield "a log of 50 MB", run, "?step=loud&tab=log", lambda page: page.get_by_text("the end").wait_for()

    def unfold(page):
        page.get_by_role("button", name="Parts of many").click()
        page.get_by_role("button", name="many[49]").wait_for()

    loop = stack.begin(for_each("{{ items }}", put("many", "{{ item }}")), input={"items": list(range(100_000))})
    yield "a loop of 100,000 items", stack.ended(loop), "?view=timeline", unfold


with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
    stack = Stack(Path(folder))
    try:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for name, run, query, wait in cases(stack.up()):
            seconds = []
            for _ in range(3):
                visitor = Visitor(browser, stack).sign_in()
                started = time.perf_counter()
                wait(visitor.open(f"/runs/{run['id']}{query}"))
                seconds.append(time.perf_counter() - started)
                visitor.page.context.close()
            print(f"{name}: {', '.join(f'{one:.2f}' for one in seconds)} s", flush=True)
    finally:
        stack.close()
