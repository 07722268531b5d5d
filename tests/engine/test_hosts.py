"""The patterns of `allowHosts`. Nothing here connects."""

from contextlib import suppress
from ipaddress import ip_address

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import TypeAdapter, ValidationError

from stepwell.engine.hosts import HostPattern, HostRule, host_name, host_rules

check = TypeAdapter(HostPattern).validate_python


def test_a_pattern_is_stored_in_one_spelling():
    spellings = {
        "\ufeff GitHub.COM.\r\n": "github.com",
        "HTTPS://Example.com/": "example.com",
        "http://example.com:08443": "example.com:8443",
        "*.Example.com:*": "*.example.com:*",
        "bücher.example": "xn--bcher-kva.example",
        "0:0::1": "[::1]",
        "[::ffff:10.0.0.1]:81": "10.0.0.1:81",
        "Defaults": "defaults",
        "*": "*",
    }
    assert {written: check(written) for written in spellings} == spellings


@pytest.mark.parametrize(
    ("pattern", "said"),
    [
        ("https://github.com/team/repo", "Write github.com"),
        ("10.0.0.0/8", "not a path or a range"),
        ("https://me:hunter2@example.com", "a user or a password"),
        ("ssh://example.com", "give the port"),
        ("example.com:0", "from 1 to 65535"),
        ("example.com:http", "from 1 to 65535"),
        ("*.10.0.0.1", "before a name"),
        *(
            (text, "Write it as")
            for text in ("*example.com", "a.*.com", "a.com, b.com", "a..com", " ", "127.1", "0x7f")
        ),
    ],
)
def test_a_bad_pattern_is_refused_with_its_cause(pattern, said):
    with pytest.raises(ValidationError) as refused:
        check(pattern)
    [message] = [error["msg"] for error in refused.value.errors()]
    assert said in message and "hunter2" not in message


def test_what_a_list_allows():
    def allows(patterns, host, port=443):
        return any(rule.matches(host_name(host), port) for rule in host_rules(patterns))

    assert allows(None, "PyPI.org.") and allows(None, "pypi.org", 80) and not allows(None, "pypi.org", 7233)
    assert not allows([], "pypi.org") and not allows(["a.test"], "pypi.org")
    assert allows(["defaults", "a.test"], "pypi.org") and allows(["defaults", "a.test"], "a.test")
    hosts = "b.a.test", "c.b.a.test", "a.test", "ba.test", "b.a.test.other"
    assert [allows(["*.a.test"], host) for host in hosts] == [True, True, False, False, False]
    assert [allows(["a.test:81"], "a.test", port) for port in (81, 443)] == [True, False]
    assert allows(["a.test:*"], "a.test", 81) and allows(["*"], "a.test") and not allows(["*"], "a.test", 81)


def test_a_wildcard_leads_to_no_local_address():
    addresses = [ip_address(text) for text in ("127.0.0.2", "::1", "0.0.0.0", "169.254.1.1", "10.0.0.1", "1.2.3.4")]
    led_to = {text: sum(map(HostRule.parse(text).may_lead_to, addresses)) for text in ("a.test", "*.a.test", "*")}
    assert led_to == {"a.test": 6, "*.a.test": 2, "*": 1}


@settings(derandomize=True, max_examples=300)
@given(st.lists(st.sampled_from([*"aB1.*:[]/@- ü\n%", "::", "http://", "1.2.3.4", "ß", "。"]), max_size=8).map("".join))
def test_any_text_is_refused_or_reads_back_the_same(text):
    rule = None
    with suppress(ValueError):
        rule = HostRule.parse(text)
    assert rule is None or HostRule.parse(str(rule)) == rule
