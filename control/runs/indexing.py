"""Makes runs findable by their text, after they have started, so that a start pays nothing for it.

A background job keeps up, and a search first adds whatever is still missing, the runs of earlier releases too. The text
is what a viewer is shown, so it holds nothing that was masked.
"""

import asyncio
import unicodedata
from collections.abc import Iterator
from weakref import WeakValueDictionary

from sqlalchemy import Connection

from ...engine.errors import StepError
from ...engine.jsondata import Json, as_text
from ...engine.limits import MB
from ...engine.masking.masker import Masker
from ...store import runs, search
from ...store.tables.runs import PipelineRun
from ...store.values import shown
from ..services import Services
from .sent_secrets import maskers_of_runs, with_credentials_masked

_RUNS_A_TRANSACTION = 100
_BYTES_A_TRANSACTION = MB
_turns: WeakValueDictionary[tuple[Services, str], asyncio.Lock] = WeakValueDictionary()


def folded(text: str) -> str:
    """The form in which text is compared: one letter case, one spelling of each letter, and single spaces."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text)
    return " ".join(unicodedata.normalize("NFKC", text.casefold()).replace("\0", " ").split())


def label_line(key: str, value: str) -> str:
    return f"\n{folded(f'{key}={value}')}\n"


def _lines(data: Json) -> Iterator[str]:
    waiting = [("", data)]
    while waiting:
        name, value = waiting.pop()
        if isinstance(value, dict | list):
            yield name
            waiting += value.items() if isinstance(value, dict) else (("", item) for item in value)
        else:
            yield f"{name}: {as_text(value)}" if name else as_text(value)


def text_of(connection: Connection, services: Services, run: PipelineRun, masker: Masker, *, whole: bool = True) -> str:
    """A line for each value. If not `whole`, only the error."""
    lines = [masker.text(run.error or "")]
    if whole:
        input = shown(connection, run.workspace_id, run.family, runs.data(connection, run.id, "input")) or {}
        if services.registry.is_from_requests(run.event):
            input = with_credentials_masked(input)
        labels = (f"{key}={masker.text(value)}" for key, value in (run.labels or {}).items())
        lines += [masker.text(run.title or ""), *labels, *_lines(masker.data(input))]
    return "\n".join(["", *map(folded, filter(None, lines)), ""])


def _missing(
    connection: Connection, services: Services, workspace: str | None, up_to: int
) -> list[tuple[PipelineRun, bytes]]:
    texts, size, masker_of = [], 0, maskers_of_runs(connection, services.vault, services.registry)
    for run in search.unsearchable(connection, workspace, up_to, _RUNS_A_TRANSACTION):
        try:
            text = text_of(connection, services, run, masker_of(run), whole=not run.searchable).encode(errors="replace")
        except StepError:
            # Its input is gone, as while retention deletes it. That must not hold up the runs after it.
            text = b""
        texts.append((run, text))
        if (size := size + len(text)) > _BYTES_A_TRANSACTION:
            break
    return texts


async def _add_some(services: Services, workspace: str | None, up_to: int) -> list[PipelineRun]:
    if texts := await services.database.read(_missing, services, workspace, up_to):
        await services.database.write(search.add_texts, texts)
    return [run for run, _ in texts]


async def _add_blocks(services: Services, workspace: str) -> None:
    # Or the job and a search would each work out the same block.
    async with _turns.setdefault((services, workspace), asyncio.Lock()):
        while pieces := await services.database.read(search.next_block, workspace):
            rows = await asyncio.to_thread(search.bitmaps_of, pieces)
            await services.database.write(search.add_block, workspace, pieces, rows)


async def catch_up(services: Services, workspace: str) -> None:
    """Once it returns, every run that the workspace had before can be found."""
    up_to, count = await services.database.read_inline(search.newest_number), 0
    while added := await _add_some(services, workspace, up_to):
        count += len(added)
    # Otherwise that is left to the job, and the search does not wait for it.
    if count >= search.BLOCK:
        await _add_blocks(services, workspace)


async def keep_up(services: Services) -> bool:
    """The job. It gives way to a burst of webhooks, and then gives true."""
    up_to = await services.database.read_inline(search.newest_number)
    while not services.backpressure.is_on and (added := await _add_some(services, None, up_to)):
        for workspace in {run.workspace_id for run in added}:
            await _add_blocks(services, workspace)
    return services.backpressure.is_on
