"""The manual's examples work, and what it links to exists."""

import json
import re
import runpy
import shlex
from pathlib import Path

import pytest

from stepwell.activities.registry import load_registry
from stepwell.formats.reading import read_pipeline
from support.stack import ok
from support.steps import step

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)


def reference_tool():
    return runpy.run_path(ROOT / "tools/write_reference.py")


def pipelines(page):
    return [block for block in blocks(page, "yaml") if block.startswith("id:") and "\nsteps:" in block]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_pipelines_are_valid_and_links_lead_somewhere(page):
    registry = load_registry()
    assert [str(fault) for text in pipelines(page) for fault in read_pipeline(text.encode(), registry).faults] == []
    for target, _, anchor in (link.partition("#") for link in re.findall(r"\]\((?!http)([^) ]+)\)", page.read_text())):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in PAGES[0].read_text()] == []


def test_the_reference_is_what_the_code_says():
    assert reference_tool()["page"]() == (ROOT / "docs/reference.md").read_text()


def test_every_setting_that_the_code_reads_is_in_the_reference():
    rooms = [path for path in ROOT.iterdir() if (path / "__init__.py").exists()]
    code = "".join(
        path.read_text() for path in [*ROOT.glob("*.py"), *(p for room in rooms for p in room.rglob("*.py"))]
    )
    read = set(re.findall(r'(?:\.get|_count)\(\s*"(STEPWELL_\w+)"', code))
    assert "STEPWELL_HOME" in read and read <= reference_tool()["VARIABLES"].keys()


def test_the_tutorial_works_as_written(stack):
    for name, text in zip(
        ("tidy.yaml", "tidy.test.yaml", "alert.yaml"), blocks("docs/tutorial.md", "yaml"), strict=True
    ):
        (stack.folder / name).write_text(text)
    for line in "".join(blocks("docs/tutorial.md", "sh")).splitlines():
        stack.cli(*shlex.split(line)[1:])
    run = stack.start("tidy", {"dir": ".", "limitMb": -1})
    ok(stack.decide(stack.gates(run)[0], "rejected"))
    stack.ended(run, "failed")
    [alert] = stack.items("/runs", templateId="alert")
    assert stack.logs(stack.ended(alert)) == f"Run {run['id']} failed: step 'ask' failed: rejected by admin\n"
    ok(stack.api.patch("/templates/tidy", json={"enabled": False}))


def test_the_examples_of_waiting_run(stack):
    paying, writing, awaiting = (
        stack.start(ok(stack.api.post("/templates?publish=true", content=text))["id"])
        for text in pipelines("docs/waiting.md")
    )
    ok(stack.decide(stack.gates(paying)[0], values={"account": "main"}))
    assert stack.logs(stack.ended(paying)) == "paying 120 from main\n"
    ok(stack.decide(stack.gates(writing)[0], "returned", reason="shorter"))
    assert stack.gates(writing)[0]["prompt"] == "Draft 2. Notes: shorter"
    stack.cancel(writing)
    ok(stack.api.post("/events", json={"event": "ci.finished", "payload": {"build": {"id": 7}, "state": "passed"}}))
    assert stack.ended(awaiting)["state"]["result"]["state"] == "passed"


def test_the_example_bodies_run(new_stack):
    home = new_stack(STEPWELL_BODIES="acme.py")
    (home.folder / "acme.py").write_text(*blocks("docs/bodies.md", "python"))
    charge = step("charge", "acme.charge", {"amount": 150}, after=[{"step": "size", "route": "big"}], outputKey="paid")
    steps = [step("size", "acme.size", {"amount": 150}, kind="router"), charge]
    (home.folder / "p.json").write_text(json.dumps({"id": "p", "steps": steps}))
    assert json.loads(home.cli("run", "p.json", "--json").stdout)["state"]["paid"]["reference"]
