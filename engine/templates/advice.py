"""What to write instead, for what people bring from Python, Ansible, Liquid and JavaScript."""

import re

_NO_CLOCK = "A template has no clock. Start from `run.startedAt`, as in `run.startedAt | date('%F')`."
_NO_CHANCE = "A template gives the same result each time. Use `run.id`, or `(run.id ~ step_id) | sha256`."

_INSTEAD = {
    "length": "len size",
    "string": "str tostring",
    "tojson": "json tojson tonicejson jsonify jsonencode dumps stringify",
    "fromjson": "fromjson parsejson jsondecode loads",
    "tocsv": "csv",
    "fromcsv": "parsecsv",
    "fromxml": "xml parsexml",
    "b64encode": "base64 base64encode tobase64 btoa",
    "b64decode": "base64decode frombase64 atob",
    "hash('md5')": "md5",
    "hash('sha1')": "sha1 checksum",
    "hash('sha512')": "sha512",
    "merge(other)": "combine update",
    "regex_search(pattern)": "regex match search extract",
    "regex_replace(pattern, text)": "sub gsub regexsub",
    "date('%F')": "strftime formatdate dateformat todate",
    "parse_date": "todatetime strptime datetime",
    "shift(days=1)": "dateadd timedelta",
    "sort": "sorted",
    "reverse | list": "reversed",
    "upper": "upcase uppercase touppercase",
    "lower": "downcase lowercase tolowercase",
    "trim": "strip",
    "unique | list": "uniq distinct set",
    "list": "keys",
    "items | map('last') | list": "values",
    "map(attribute='name') | list": "pluck",
    "selectattr('name', 'eq', value) | list": "where filter",
    "sum(start=[])": "flatten",
    "default(other, true)": "coalesce",
    "urlencode": "encodeuricomponent",
}
_ADVICE = {name: f"Write `value | {form}`." for form, names in _INSTEAD.items() for name in names.split()} | {
    **dict.fromkeys(("now", "today", "utcnow", "time"), _NO_CLOCK),
    **dict.fromkeys(("uuid", "uuid4", "touuid"), _NO_CHANCE),
    **{name: f"It is a method of text: `text.{name}(…)`." for name in ("split", "startswith", "endswith")},
    **dict.fromkeys(("quote", "shellquote"), "None is needed: in a script, a value is never parsed as script text."),
    **dict.fromkeys(("env", "getenv", "lookup"), "Use `vars.NAME` or `secrets.NAME`."),
    "contains": "Write `part in whole`.",
    "ternary": "Write `a if test else b`.",
    "bool": "Compare it, as in `value == 'true'`.",
}
_SYNTAX = {
    r"got 'for'$": "There are no comprehensions. Write `items | selectattr('ok') | map(attribute='id') | list`.",
    r"^unexpected char '[&!?]'": "Write and, or, not and `a if test else b`.",
    r"^unexpected '='|got '='$": "Compare with ==.",
}


def advice_for(name: str) -> str:
    """For a filter or a function that there is not."""
    return _ADVICE.get(name.lower().replace("_", ""), "")


def advice_on_syntax(cause: str) -> str:
    return next((advice for pattern, advice in _SYNTAX.items() if re.search(pattern, cause)), "")
