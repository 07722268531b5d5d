"""Files of variables, agents and teams."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from pydantic import TypeAdapter, ValidationError

from ..engine.definition import Identifier
from ..engine.errors import Fault, InvalidPipeline, Location, Refused
from ..engine.jsondata import Json, as_text
from ..engine.secret_names import refuse_keys, without_keys
from ..engine.validation.wording import described, problems_in
from ..engine.variables import check_variable_name
from .documents import Document, decoded, load_document
from .folders import VARIABLE, SourceFile
from .registry import Registry

_IDENTIFIER: TypeAdapter[str] = TypeAdapter(Identifier)
_NO_CONTENT = re.compile(r"\s*+(?:(?:#.*+|---)\s*+)*+")


@dataclass(frozen=True)
class Entry:
    """One variable, agent or team, as a file has it."""

    kind: str
    name: str
    content: Json
    file: str
    line: int | None = None


def read_entries(file: SourceFile, registry: Registry) -> list[Entry]:
    """Raises Refused."""
    try:
        if file.kind == VARIABLE and _NO_CONTENT.fullmatch(decoded(file.source)):
            return []
        document = load_document(file.source)
    except InvalidPipeline as error:
        raise InvalidPipeline([replace(fault, file=str(file.path)) for fault in error.faults]) from None
    try:
        if not isinstance(document.data, dict):
            wanted = "names and values, as in `REGION: eu`" if file.kind == VARIABLE else f"the {file.kind}'s fields"
            raise InvalidPipeline([Fault((), f"The file holds {described(document.data)}.", f"Write {wanted}.")])
        return list(_variables(file, document)) if file.kind == VARIABLE else [_record(file, document, registry)]
    except InvalidPipeline as error:
        placed = (replace(one, file=str(file.path), line=document.line_of(one.location)) for one in error.faults)
        raise InvalidPipeline(list(placed)) from None


def _variables(file: SourceFile, document: Document) -> Iterator[Entry]:
    if faults := [_loses_digits(document, at, typed) for at, typed in document.spellings.items()]:
        raise InvalidPipeline(faults)
    for name, value in document.data.items():
        try:
            check_variable_name(name)
        except Refused as error:
            raise InvalidPipeline([Fault((name,), str(error))]) from None
        yield Entry(VARIABLE, name, value, str(file.path), document.line_of((name,)))


def _loses_digits(document: Document, at: Location, typed: str) -> Fault:
    """Nothing says whether a variable is a version or a price."""
    value = document.data
    for part in at:
        value = value[part]
    number = as_text(value)
    return Fault(at, f"{typed} would be read as the number {number}.", f"Put it in quotes, or write {number}.")


def _record(file: SourceFile, document: Document, registry: Registry) -> Entry:
    """It takes what `stepwell agents show` prints."""
    fields = {key: value for key, value in document.data.items() if key not in ("id", "updatedAt")}
    name = document.data.get("id", file.path.stem.rpartition(".")[0])
    try:
        _IDENTIFIER.validate_python(name)
    except ValidationError:
        remedy = "Give it an `id` of letters, digits, '_', '.' and '-'."
        raise InvalidPipeline([Fault(("id",), f"Its id cannot be {described(name)}.", remedy)]) from None
    try:
        spec = registry.record_models[file.kind].model_validate(fields)
        refuse_keys(spec.model_dump())
    except ValidationError as error:
        problems = problems_in(error, fields, ())
        raise InvalidPipeline(
            [Fault(one.location, without_keys(one.message), one.remedy) for one in problems]
        ) from None
    except Refused as error:
        raise InvalidPipeline([Fault((), str(error))]) from None
    return Entry(file.kind, name, spec.model_dump(mode="json", exclude_unset=True, exclude_none=True), str(file.path))
