import itertools

import pytest

from stepwell.engine.errors import Refused
from stepwell.engine.gates import form_values

FORM = [
    {"key": "account", "label": "Account", "type": "select", "options": ["main", "reserve"], "required": True},
    {"key": "pay", "label": "Amount to pay", "type": "number", "default": 1200},
    {"key": "memo", "label": "Memo", "default": "standard memo"},
    {"key": "checked", "label": "I checked the IBAN", "type": "boolean", "required": True},
    {"key": "extra", "type": "json", "default": {"a": 1}},
]
NEEDED = {"account": "main", "checked": True}


def test_a_field_that_is_absent_takes_its_default():
    assert form_values(FORM, "approved", NEEDED) == NEEDED | {"pay": 1200, "memo": "standard memo", "extra": {"a": 1}}


@pytest.mark.parametrize("empty", [None, "", " "])
def test_a_cleared_field_is_not_its_default(empty):
    values = form_values(FORM, "approved", NEEDED | {"pay": empty, "memo": empty, "extra": None})
    assert values == NEEDED | ({} if empty is None else {"memo": empty})


@pytest.mark.parametrize("kind", ["text", "number"])
@pytest.mark.parametrize("empty", [None, "", " "])
def test_a_required_field_cannot_be_cleared_though_it_has_a_default(kind, empty):
    with pytest.raises(Refused, match="'Sum' is required"):
        form_values(
            [{"key": "n", "label": "Sum", "type": kind, "default": 5, "required": True}], "approved", {"n": empty}
        )


@pytest.mark.parametrize("off", [{}, {"checked": False}, {"checked": "no"}, {"checked": None}])
def test_every_problem_names_its_label(off):
    with pytest.raises(Refused) as refusal:
        form_values(FORM, "approved", {"acount": "main", "pay": "lots", **off})
    assert str(refusal.value).splitlines() == [
        "The field 'Account' is required. Is 'acount' a misspelling of 'account'?",
        "The field 'Amount to pay' must be a number such as 1200 or 0.5, not 'lots'.",
        "The field 'I checked the IBAN' must be switched on.",
    ]


@pytest.mark.parametrize("decision", ["rejected", "returned"])
def test_only_an_approval_is_refused_for_its_values(decision):
    for field, value in itertools.product(FORM, [None, "", "lots", [], {}, False, 1.5]):
        form_values(FORM, decision, {field["key"]: value})
    given = {"pay": "lots", "memo": "why", "checked": False, "extra": None}
    assert form_values(FORM, decision, given) == {"memo": "why", "checked": False}
