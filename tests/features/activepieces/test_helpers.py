import pytest

from stepwell.engine.errors import StepError
from stepwell.features.activepieces.actions.actions import ACTIONS
from stepwell.features.activepieces.actions.javascript import Props

ISO = "YYYY-MM-DDTHH:mm:ss"


def call(action, **props):
    (function,) = (function for (_, name), function in ACTIONS.items() if name == action)
    return function(None, Props(props))


def dated(date, format, to=ISO, **more):
    return {"inputDate": date, "inputFormat": format, "outputFormat": to, **more}


def shifted(date, expression, **more):
    return {"inputDate": date, "inputDateFormat": ISO, "outputFormat": ISO, "expression": expression, **more}


@pytest.mark.parametrize(
    ("action", "props", "output"),
    [
        ("advanced_mapping", {"mapping": '{"a": 1}'}, {"a": 1}),
        ("concat", {"texts": ["a", 2, None], "separator": "-"}, "a-2-"),
        ("split", {"text": "a,b", "delimiter": ","}, ["a", "b"]),
        ("replace", {"text": "a1b2", "searchValue": r"(?<n>\d)", "replaceValue": "<$<n>>"}, "a<1>b<2>"),
        ("replace", {"text": "aa", "searchValue": "a", "replaceOnlyFirst": True}, "a"),
        ("find", {"text": "Id 42", "expression": r"id (\d+)", "ignoreCase": True}, ["Id 42", "42"]),
        ("find", {"text": "a", "expression": "b"}, None),
        ("find_all", {"text": "1 22", "expression": r"\d+"}, ["1", "22"]),
        ("find_all", {"text": "a", "expression": "b"}, []),
        ("defaultValue", {"value": "", "defaultString": "x"}, "x"),
        ("addition_math", {"first_number": "1.5", "second_number": 0.5}, 2),
        ("subtraction_math", {"first_number": 1, "second_number": 10}, 9),
        ("multiplication_math", {"first_number": 3, "second_number": "0x2"}, 6),
        ("division_math", {"first_number": 1, "second_number": 4}, 0.25),
        ("modulo_math", {"first_number": -7, "second_number": 3}, -1),
        ("generateRandom_math", {"first_number": 3, "second_number": 3}, 3),
        ("convert_text_to_json", {"text": "[1]"}, [1]),
        ("convert_json_to_text", {"json": {"a": [1.0]}}, '{"a":[1]}'),
        (
            "format_date",
            dated("17/09/23", "DD/MM/YY", "DDD MMM Do YYYY [at] h A"),
            {"result": "Sun Sep 17th 2023 at 12 AM"},
        ),
        ("format_date", dated("Sun Sep 17 2023 11:23:58", "DDD MMM DD YYYY HH:mm:ss", "X"), {"result": "1694949838"}),
        ("format_date", dated(1694949838, "X", outputTimeZone="Asia/Tokyo"), {"result": "2023-09-17T20:23:58"}),
        (
            "format_date",
            dated("2024-07-01", "YYYY-MM-DD", inputTimeZone="Europe/Madrid"),
            {"result": "2024-06-30T22:00:00"},
        ),
        ("format_date", dated("2024-03-01T10:00:00+02:00", "MM/DD/YY"), {"result": "2024-03-01T08:00:00"}),
        ("add_subtract_date", shifted("2024-01-31T00:00:00", "+ 1 month - 2 Hours"), {"result": "2024-02-28T22:00:00"}),
        (
            "add_subtract_date",
            shifted("2024-03-30T11:00:00", "1 day", timeZone="Europe/Madrid"),
            {"result": "2024-03-31T12:00:00"},
        ),
        (
            "extract_date_parts",
            dated("2024-03-01", "YYYY-MM-DD", unitExtract=["month", "dayOfWeek"]),
            {"month": 3, "dayOfWeek": "Friday"},
        ),
        (
            "date_difference",
            {
                "startDate": 90_000,
                "startDateFormat": "X",
                "endDate": 0,
                "endDateFormat": "X",
                "unitDifference": ["day", "hour"],
            },
            {"day": -1, "hour": -1},
        ),
    ],
)
def test_a_helper_gives_what_it_gives_upstream(action, props, output):
    assert repr(call(action, **props)) == repr(output)


@pytest.mark.parametrize(
    ("action", "props", "cause"),
    [
        ("division_math", {"first_number": 1, "second_number": 0}, "divides by zero"),
        ("addition_math", {"first_number": "1,000", "second_number": 0}, "first_number must be a number"),
        ("addition_math", {"first_number": "", "second_number": 0}, "it is empty"),
        ("advanced_mapping", {"mapping": "{oops"}, "mapping must be JSON"),
        ("find", {"text": "a", "expression": "("}, "SyntaxError"),
        ("format_date", dated("01/02/2024 10:00", "DD/MM/YYYY"), "not in the format"),
        ("format_date", dated("soon", ISO), "not in the format"),
        ("get_current_date", {"timeFormat": "X", "timeZone": "Mars/Base"}, "must be a time zone"),
        ("add_subtract_date", shifted("2024-01-01", "+ 1 fortnight"), "expression must be like"),
    ],
)
def test_bad_input_to_a_helper_names_its_cause(action, props, cause):
    with pytest.raises(StepError, match=cause):
        call(action, **props)
