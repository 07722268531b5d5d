"""The index, against a plain scan, on both databases."""

import asyncio
import random

from sqlalchemy import func, select

from stepwell.control.runs.finding import RunFilter, find_runs
from stepwell.control.runs.indexing import folded
from stepwell.store import retention, runs, search
from stepwell.store.run_lists import Columns
from stepwell.store.tables.search import search_bitmaps, search_blocks, search_texts


def test_a_search_finds_what_a_scan_does_as_runs_come_fail_and_go(services, add_run, monkeypatch):
    monkeypatch.setattr(search, "BLOCK", 16)
    monkeypatch.setattr("stepwell.control.runs.finding._FEW_CANDIDATES", 10)
    chance, database, texts = random.Random(3), services.database, {}

    def words(size):
        return "".join(chance.choices("abcDEF012%_'\\ ßÉ界", k=size))

    def find(text, limit=1000, before=None, **columns):
        return asyncio.run(find_runs(services, "default", RunFilter(Columns(**columns), text=text), limit, before))

    def check():
        for _ in range(25):
            source = chance.choice(chance.choice(list(texts.values())))
            at, size = chance.randrange(len(source)), chance.choice([1, 2, 3, 4, 7, 40, 400])
            if folded(text := source[at : at + size].swapcase() + chance.choice(["", "", "a"])):
                has_it = [run for run, own in texts.items() if any(folded(text) in folded(one) for one in own)][::-1]
                assert [run.id for run in find(text)] == has_it, text
                if first := find(text, 2):
                    assert [run.id for run in first + find(text, before=first[-1].number)] == has_it
                assert find(text, status="cancelled") == []

    for _ in range(2):
        for _ in range(30):
            title = words(chance.choice([5, 50, 9000]))
            texts[add_run(title=title, status="failed", finished_at=1).id] = [title]
            add_run("other", title=title)
        check()
    for run in chance.sample(list(texts), 10):
        texts[run].append(error := words(30))
        database.write_now(runs.change, run, error=error)
    check()

    def rows():
        tables = search_texts, search_blocks, search_bitmaps
        return database.read_now(lambda db: [db.scalar(select(func.count()).select_from(one)) for one in tables])

    before = rows()
    assert before[1] >= 4
    database.write_now(retention.delete_families, "default", gone := list(texts)[:35], [])
    texts = {run: own for run, own in texts.items() if run not in gone}
    assert all(now < earlier for now, earlier in zip(rows(), before, strict=True))
    check()
    database.write_now(retention.delete_families, "default", list(texts), [])
    assert rows() == [0, 0, 0]
