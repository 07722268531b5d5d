"""A step's template is stopped when it takes too long, and no single operation of one is beyond stopping."""

import asyncio
import time
import tracemalloc

import pytest

from stepwell.control.rendering.steps import TemplateWatch, in_template_thread
from stepwell.engine.errors import StepError, TemplateError
from stepwell.engine.processor_time import IN_PROGRESS
from stepwell.engine.schemas import with_validator
from stepwell.engine.templates.analysis import needs_of_all
from stepwell.engine.templates.renderer import TemplateRenderer


def watched(work, seconds):
    async def main():
        watch, task = TemplateWatch(seconds), asyncio.create_task(in_template_thread(work))
        while not (await asyncio.wait([task], timeout=0.005))[0]:
            await watch.stop_slow_ones()
        return task.result()

    return asyncio.run(main())


@pytest.mark.parametrize(
    "source",
    [
        "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}",
        "{{ ([[1]] * 2000000) | sum(start=[]) }}",
    ],
)
def test_a_slow_template_fails_for_good(source):
    with pytest.raises(TemplateError, match="limit of 30 s of processor time") as error:
        watched(lambda: TemplateRenderer({}).render(source), 0.5 if "sum" in source else 0.05)
    assert not error.value.retry and not IN_PROGRESS


DOUBLING = {f"d{n}": {"allOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(50)} | {"d50": {}}


@pytest.mark.parametrize(
    ("schema", "data"),
    [({"$defs": DOUBLING, "$ref": "#/$defs/d0"}, 1), ({"uniqueItems": True}, [{"a": n} for n in range(30_000)])],
    ids=["references", "unique"],
)
def test_a_slow_schema_fails_for_good(schema, data):
    with pytest.raises(StepError, match="limit of 30 s of processor time") as error:
        watched(lambda: with_validator(schema, lambda validator: validator.is_valid(data)), 0.05)
    assert not error.value.retry and not IN_PROGRESS


@pytest.mark.skipif(not hasattr(time, "pthread_getcpuclockid"), reason="only the whole process's time is known")
def test_waiting_does_not_count():
    class Slow(dict):
        def __getitem__(self, key):
            time.sleep(0.3)
            return 1

    assert watched(lambda: TemplateRenderer({"a": Slow(b=0)}).render("{{ a.b }}"), 0.1) == 1


def test_the_interruption_never_lands_outside_a_template():
    def render_until_stopped_often():
        stopped = 0
        while stopped < 30:
            try:
                TemplateRenderer({}).render("{% for a in range(300) %}{{ a }}{% endfor %}")
            except TemplateError:
                stopped += 1
        return stopped

    assert watched(render_until_stopped_often, -1) == 30 and not IN_PROGRESS


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("{% set n = namespace(x=3) %}{% for _ in range(40) %}{% set n.x = n.x * n.x %}{% endfor %}", "many digits"),
        ("{{ ('f' * 1000000) | int(0, 16) // 7 > 1 }}", "many digits"),
        ("{{ '%999999999d' is odd }}", "not a number"),
        ("{% set x = 'x' * 60000000 %}{{ (x ~ x ~ x) | length }}", "limit of 100 MB"),
    ],
)
def test_what_would_be_one_huge_operation_is_refused(source, cause):
    with pytest.raises(TemplateError, match=cause):
        TemplateRenderer({}).render(source)


def test_a_compiled_template_holds_no_result():
    tracemalloc.start()
    try:
        assert len(TemplateRenderer({}).render("x{{ 'a' | center(5000000) }}")) == 5_000_001
        assert tracemalloc.get_traced_memory()[0] < 1_000_000
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("sources", "light"),
    [
        (["{{ a ~ b | trim('/') }}"] * 50, True),
        (["{{ a ~ b }}"] * 51, False),
        (["{{ a" + " ~ a" * 100 + " }}"], False),
        (["{{ a | trim(b) }}"], False),
    ],
)
def test_only_what_is_surely_quick_renders_in_the_workflow(sources, light):
    assert needs_of_all(sources).light == light
