"""Data in a prompt is never read as Markdown, wherever its author has put it."""

import random

import pytest
from markdown_it import MarkdownIt

from stepwell.engine.safe_markdown import safe_markdown
from stepwell.engine.showing import masked_pieces
from stepwell.engine.templates.renderer import TemplateRenderer

PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
PLACES = [
    "{{ x }}",
    "Pay **now**: {{ x }} and *more*",
    "a\n{{ x }}\nb",
    "## To {{ x }}",
    "| a | b |\n|---|--:|\n| {{ x }} | z |",
    "| a | b |\n|---|---|\n| `{{ x }}` | z |",
    "run `{{ x }}` now",
    "```diff\n{{ x }}\n```\n\n**after**",
    "~~~\n{{ x }}\n~~~",
    "    {{ x }}\n\nafter",
    "> - one {{ x }}\n> - two\n>\n>   ```\n>   {{ x }}\n>   ```",
    "1. {{ x }}\n2. two",
    "[see {{ x }}](https://example.com/a) after",
    "C:\\{{ x }} <{{ x }}> &{{ x }}; ![{{ x }}",
    "https://example.com/{{ x }}",
    "{{ x }}. Pay?",
]
BITS = [*"*_`~|\\[]()<>!#&-+=:\n\n\t a1.", "```", "~~~", "**", "    ", "\r\n", "<b>", "&amp;", "](http://e.com)", "---"]
PLAIN = {"text", "softbreak", "code_inline", "fence", "code_block", "paragraph_open", "paragraph_close", "inline"}


def markdown(prompt, **names):
    return safe_markdown(TemplateRenderer(names).render_in_pieces(prompt))


def tokens(text):
    return [token for block in PARSER.parse(text) for token in (block, *(block.children or ()))]


def structure(text):
    return [(token.type, token.attrs) for token in tokens(text) if token.type not in PLAIN]


def letters(text):
    return "".join("".join(token.content for token in tokens(text) if token.type != "inline").split())


@pytest.mark.parametrize("place", PLACES)
def test_data_adds_no_markup_and_loses_no_character(place):
    chance, plain = random.Random(place), markdown(place, x="WORD")
    assert structure(plain) == structure(place.replace("<", "\\<").replace("{{ x }}", "WORD"))
    for _ in range(150):
        data = "".join(chance.choices(BITS, k=chance.randint(1, 8)))
        written = markdown(place, x=data)
        assert structure(written) == structure(plain), (data, written)
        assert letters(written) == letters(plain).replace("WORD", "".join(data.split())), (data, written)


def test_lines_of_data_keep_their_indentation():
    code = "def f():\n    return 1\n\n\tdone"
    assert markdown("Fix it\n{{ x }}\n**Well?**", x=code) == f"Fix it\n\n```\n{code}\n```\n\n**Well?**"
    [text] = [token.content for token in tokens(markdown("It says: {{ x }}", x=code)) if token.type == "text"]
    assert text.replace("\xa0", " ") == f"It says: {code.expandtabs(4)}"


@pytest.mark.parametrize(
    ("prompt", "data", "address"),
    [
        ("[PR]({{ x }})", "https://e.com/a_(b)?c=1&copy;=2", "https://e.com/a_(b)?c=1&copy;=2"),
        ("[PR]({{ x }})", "a) **b** [c](d", "a)%20%2A%2Ab%2A%2A%20%5Bc%5D(d"),
        ("[PR](https://e.com{{ x }})", "@other.com", "https://e.com%40other.com"),
        ("[PR][it]\n\n[it]: {{ x }}", "https://e.com", "https://e.com"),
        ("[PR]({{ x }})", "javascript:alert(1)", None),
    ],
)
def test_data_in_a_link_is_only_its_address(prompt, data, address):
    links = [token.attrs["href"] for token in tokens(markdown(prompt, x=data)) if token.type == "link_open"]
    assert links == ([address] if address else [])


@pytest.mark.parametrize("prompt", ["[note]: {{ x }}", "| a |\n|---|\n| 1 | {{ x }} |", "```{{ x }}\na\n```"])
def test_data_that_markdown_would_drop_is_still_shown(prompt):
    assert "9000" in letters(markdown(prompt, x=9000))


def test_loops_and_conditions_keep_the_authors_markdown_and_captured_text_is_data():
    listing = "{% for one in x %}{% if one %}- **{{ one }}**\n{% endif %}{% endfor %}"
    assert markdown(listing, x=["a_b", "", "c"]) == "- **a\\_b**\n- **c**"
    for captured in (
        "{% set y %}{{ x }}{% endset %}{{ y }}",
        "{% macro m() %}{{ x }}{% endmacro %}{{ m() }}",
        "{% filter lower %}{{ x }}{% endfilter %}",
        "{% for one in [x] recursive %}{{ one }}{% endfor %}",
    ):
        assert markdown(captured, x="*a*") == "\\*a\\*"


def test_a_secret_in_several_pieces_is_masked():
    assert masked_pieces(["a ", "sec", "-", "ret"], lambda text: text.replace("sec-ret", "***")) == ["", "a ***"]
