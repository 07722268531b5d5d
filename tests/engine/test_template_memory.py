import tracemalloc

import pytest

from stepwell.engine.errors import TemplateError
from stepwell.engine.limits import MB
from stepwell.engine.templates.renderer import TemplateRenderer

START = "{% set s = 'x' * 200000 %}{% set n = namespace(x=[]) %}"


def kept(expression):
    return f"{{% for i in range(2000) %}}{{% set n.x = [n.x, {expression}] %}}{{% endfor %}}"


@pytest.fixture(autouse=True)
def small_limits(monkeypatch):
    monkeypatch.setattr("stepwell.engine.templates.memory.TEMPLATE_BYTES", 2 * MB)
    monkeypatch.setattr("stepwell.engine.jsondata.VALUE_BYTES", MB)


@pytest.mark.parametrize(
    "source",
    [
        "".join(f"{{% set a{n} = s ~ {n} %}}" for n in range(100)),
        *map(kept, ["s ~ i", "s + 'y'", "s[1:]", "s.upper()", "s | upper", "range(9999) | list", "'%sy' % s"]),
        *map(kept, ["(s ~ ' y').split()[:1]", "('{\"' ~ s ~ '\": 1}') | fromjson", "[" + "i," * 2000 + "]"]),
        "{% for i in range(40) %}{% set n.x = [n.x, n.x] %}{% endfor %}{{ n.x }}",
        "{% set a %}{% for i in range(500) %}{{ s }}{% endfor %}{% endset %}",
        "{% set a %}{% for i in range(9999) %}{% for j in range(999) %}x{% endfor %}{% endfor %}{% endset %}",
        "{{ range(500) | map('center', 200000) | list | length }}",
        "{{ [1] | batch(10000000, 0) | list | length }}",
        "{{ [1] | slice(10000000, 0) | list | length }}",
        "{{ range(99999)" + " | batch(1)" * 8 + " | list | length }}",
        "{{ range(500) | map('string') | map('replace', '', s) | sort | length }}",
        "{{ ([] | batch(1) | list + [0]) | batch(500, s) | list | tojson }}",
        "{{ [0] | batch(500, s) | first | batch(2) | urlencode }}",
        "{{ [[0]] | batch(500, [0] * 20000) | first | sum(start=[]) | length }}",
        "{{ ('ж' * 500000) | list | length }}",
        "{{ ('ab ' * 300000).split() | length }}",
        "{{ ('[' ~ '{},' * 300000 ~ '1]') | fromjson | length }}",
        "{{ s.join('y' * 500) | length }}",
        "{{ ('{0}' * 500).format(s) | length }}",
        "{{ ('{a}' * 500).format_map({'a': s}) | length }}",
        "{{ ('{0:200000}' * 500).format(1) | length }}",
        "{{ (('%(a)s' * 500) % {'a': s}) | length }}",
        "{{ ('\t' * 500).expandtabs(tabsize=200000) | length }}",
        "{{ ('y' * 500).translate({121: s}) | length }}",
        "{{ ('y ' * 500) | wordwrap(1, wrapstring=s) | length }}",
        "{{ ('www.a.org ' * 500) | urlize(target=s) | length }}",
        "{{ (s.encode() * 500) | length }}",
        "{{ (1).to_bytes(100000000, 'big') | length }}",
    ],
    ids=lambda source: source[-60:],
)
def test_a_template_is_stopped_before_it_builds_far_more_than_the_limit(source):
    tracemalloc.start()
    try:
        with pytest.raises(TemplateError, match=r"limit of \d+ MB"):
            TemplateRenderer({}).render(START + source)
        assert tracemalloc.get_traced_memory()[1] < 16 * MB
    finally:
        tracemalloc.stop()


def test_the_settings_of_a_step_share_the_limit():
    renderer = TemplateRenderer({})
    with pytest.raises(TemplateError, match="limit of 2 MB of memory"):
        [renderer.render("{{ 'x' * 200000 }}") for _ in range(20)]


def test_what_was_let_go_or_was_given_does_not_count():
    source = "{% for i in range(3000) %}{% set n.x = n.x + [given | select | first] %}{% endfor %}{{ n.x | length }}"
    assert TemplateRenderer({"given": ["x" * 3 * MB]}).render(START + source) == "3000"
