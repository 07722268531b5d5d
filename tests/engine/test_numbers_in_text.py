import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stepwell import body
from stepwell.bodies.bash import script
from stepwell.bodies.http import request as http
from stepwell.engine.definition import PipelineInput
from stepwell.engine.inputs import converted
from stepwell.engine.jsondata import as_text
from stepwell.engine.templates.renderer import TemplateRenderer
from support.context import DirectContext, body_of
from support.servers.mock_server import MockServer

NUMBERS = pytest.mark.parametrize(
    ("number", "text"),
    [(1e-5, "0.00001"), (-2.5e-8, "-0.000000025"), (1e16, "10000000000000000"), (3.0, "3.0"), (6.02e23, "6.02e23")],
)


@NUMBERS
def test_templates_write_a_number_in_one_way(number, text):
    forms = ["n", "n | string", "[n] | join", "'' ~ n", "'%s' % n", "'%s' | format(n)", "'%(n)s' % {'n': n}"]
    forms += ["'{}'.format(n)", "'{!s}'.format(n)", "n | urlencode", "n | trim"]
    forms += ["({'k': n} | urlencode)[2:]", "([['k', n]] | urlencode)[2:]", "({'k': n} | xmlattr)[4:-1]"]
    render = TemplateRenderer({"n": number}).render
    assert {form: render(f"={{{{ {form} }}}}") for form in forms} == dict.fromkeys(forms, f"={text}")


def test_a_format_that_says_how_to_write_it_is_obeyed():
    forms = "{{ '%.2f %e %d' % (n, n, n) }} {{ '{:.1f} {:,} {:e} {:7} {:.2}'.format(n, n, n, n, n) }}"
    expected = "1234.50 1.234500e+03 1234 1234.5 1,234.5 1.234500e+03  1234.5 1.2e+03"
    assert TemplateRenderer({"n": 1234.5}).render(forms) == expected
    assert TemplateRenderer({"n": 1e-5}).render("{{ '{:9}|{:.0e}'.format(n, n) }}") == "  0.00001|1e-05"


@NUMBERS
def test_so_do_scripts_requests_inputs_and_text_settings(tmp_path, number, text):
    @body("test.words")
    def words(one: str, many: list[str], named: dict[str, str], free, either: float | str): ...

    settings = {"one": number, "many": [number], "named": {"k": number}, "free": number, "either": number}
    assert body_of(words).arguments(settings) == settings | {"one": text, "many": [text], "named": {"k": text}}
    assert converted(PipelineInput(key="k"), number) == text
    context, given = DirectContext(tmp_path, {"n": number}), {"N": "{{ n }}"}
    assert context.run(script.bash_script, {"script": "echo {{ n }} $N", "env": given}) == f"{text} {text}"
    with MockServer() as server:
        headers = given | {"Content-Type": "application/x-www-form-urlencoded"}
        context.run(http.request, {"url": server.url + "/{{ n }}", "query": given, "headers": headers, "body": given})
    [seen] = server.requests
    assert (seen.target, seen.headers["N"], seen.body.decode()) == (f"/{text}?N={text}", text, f"N={text}")


@settings(derandomize=True, deadline=None)
@given(st.floats(allow_nan=False, allow_infinity=False))
def test_the_text_is_the_same_number(number):
    assert float(as_text(number)) == number
    assert len(as_text(number)) <= 41
