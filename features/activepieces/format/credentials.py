"""The passwords and keys that a flow's file spells out, for its webhook or its requests.

They are found in the text, so that the rest of the file and its lines stay as they are, even in a broken draft.
"""

import json
import re
from collections.abc import Callable
from contextlib import suppress

_STRING = r'"(?:[^"\\]++|\\.)*+"'
_AUTH_FIELDS = re.compile(rf'"authFields"\s*+:\s*+\{{(?:{_STRING}|[^"{{}}]++)*+')
_CREDENTIAL = re.compile(rf'("(?:password|headerValue|hmacSecret|token)"\s*+:\s*+)({_STRING}|[0-9]++(?![.eE]))')


def with_credentials_as_variables(text: str, variable_for: Callable[[str], str]) -> str:
    """`variable_for` is given each credential, and names the variable that takes its place."""

    def replaced(found: re.Match[str]) -> str:
        with suppress(ValueError):
            value = json.loads(found[2], parse_int=str)
            # Half of a surrogate pair does not encode, and is for validation to report.
            if value.strip() and "{{" not in value and value.encode():
                return found[1] + json.dumps(f"{{{{variables['{variable_for(value)}']}}}}", ensure_ascii=False)
        return found[0]

    return _AUTH_FIELDS.sub(lambda fields: _CREDENTIAL.sub(replaced, fields[0]), text)
