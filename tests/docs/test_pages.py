"""The manual is whole and current, and a test follows each page that has examples."""

import re
import runpy
from pathlib import Path

import pytest

from support.manual import EXAMPLE_FILES, NOT_RUN, PAGES, ROOT, Reader, examples_of, to_run


def reference_tool():
    return runpy.run_path(ROOT / "tools/write_reference.py")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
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


def test_no_example_names_a_model_that_its_maker_has_retired():
    from pydantic_ai.providers.anthropic import AnthropicProvider

    def is_retired(name):
        return bool(AnthropicProvider.model_profile(name).get("deprecation"))

    named = set(re.findall(r"anthropic:([\w-]+)", "".join(path.read_text() for path in [*PAGES, *EXAMPLE_FILES])))
    assert named and is_retired("claude-sonnet-4-5") and list(filter(is_retired, named)) == []


def test_a_test_follows_each_page_that_has_examples_and_each_example_file():
    tests = "".join(path.read_text() for path in Path(__file__).parent.glob("test_*.py"))
    pages = [str(path.relative_to(ROOT)) for path in [*PAGES, *EXAMPLE_FILES]]
    assert set(re.findall(r'follow\("([\w./-]+)"', tests)) == {page for page in pages if to_run(page)}
    assert [page for page in pages if page.endswith(".yaml") and not to_run(page)] == []


def test_an_example_that_is_not_run_is_still_there_and_so_are_the_files_that_it_names():
    for page, reasons in NOT_RUN.items():
        for beginning in reasons:
            examples = "\n".join(example for example in examples_of(page) if example.startswith(beginning))
            assert examples, f"{page} has no {beginning!r}"
            assert [name for name in re.findall(r"(?:tests|tools)/\S+", examples) if not (ROOT / name).exists()] == []


def test_a_reader_who_leaves_an_example_untried_or_would_reach_outside_fails(new_stack, tmp_path):
    with pytest.raises(AssertionError, match="No test runs"), Reader("docs/spaces.md", new_stack(), tmp_path) as page:
        with pytest.raises(AssertionError, match="outside address"):
            page.take("stepwell repos add shop")
        page.take("id:")
