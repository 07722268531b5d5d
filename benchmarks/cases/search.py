"""Searches among many stored runs with inputs of 3 KB: copies of a real run, each with an order of its own."""

import random
import time
import uuid

from sqlalchemy import select

from stepwell.engine.values import inline, map_of
from stepwell.store.database import Database
from stepwell.store.tables.runs import run_data, runs
from support.stack import ok
from support.steps import put

from . import Figure, milliseconds

_BATCH = 1000


def _order(chance, words, number):
    def line():
        return {
            "sku": uuid.UUID(int=chance.getrandbits(128)).hex,
            "cents": chance.randrange(100_000),
            "text": " ".join(chance.choices(words, k=24)),
        }

    return {"order": f"SO-{1_000_000 + number}", "lines": [line() for _ in range(12)]}


def _copy_runs(connection, real, numbers, words):
    chance, rows, data = random.Random(numbers[0]), [], []
    same = connection.execute(select(runs).filter_by(id=real)).one()._asdict()
    del same["number"]
    for number in numbers:
        run, input = uuid.uuid4().hex[:24], _order(chance, words, number)
        own = dict.fromkeys(("id", "family", "directory"), run) | {"searchable": 0, "event": "webhook"}
        own |= {"title": f"Order {input['order']}", "labels": {"shop": f"shop-{number % 500}", "stage": "live"}}
        own |= {} if number % 20 else {"status": "failed", "error": "the carrier answered 503"}
        rows.append(same | own)
        entries = map_of({key: inline(value) for key, value in input.items()})
        data.append({"run_id": run, "workspace_id": same["workspace_id"], "input": entries})
    connection.execute(runs.insert(), rows)
    connection.execute(run_data.insert(), data)


def measure(stack, scaled):
    stack.env["STEPWELL_KEEP_RUNS"] = "1000000"
    real = stack.up().run(put("done", True))["id"]
    chance = random.Random(1)
    words = ["".join(chance.choices("etaoinshrdlcumwfgypb", k=chance.randint(3, 10))) for _ in range(5000)]
    groups = {
        "One run, by its order or its id": [({"q": "so-1000007"}, 1), ({"q": "1000007"}, 1), ({"q": real[:8]}, 1)],
        "Text that many runs have": [({"q": text}, 50) for text in ("e", "order so-", "carrier answered", words[0])],
        "Text that no run has": [
            ({"q": text}, 0) for text in ("%", "zq", "zzz", "SO-99999999", "größe", " ".join(words[:20]))
        ],
        "Labels": [({"label": "stage=live"}, 50), ({"label": "shop=none"}, 0)],
        "Filters that no run matches": [
            ({"q": "order", "status": "cancelled"}, 0),
            ({"q": "order", "startedBy": "nobody"}, 0),
            ({"until": "2001-01-01"}, 0),
            ({"retried": True}, 0),
        ],
    }

    def search(query, expected):
        found = ok(stack.api.get("/runs", params=query, timeout=3600))["items"]
        assert len(found) >= min(expected, 1) and bool(found) == bool(expected), (query, len(found))

    database = Database(stack.database_url)
    sizes, stored, times, indexing = (scaled(5000), scaled(50_000)), 0, {what: [] for what in groups}, []
    for size in sizes:
        began = time.perf_counter()
        for first in range(stored, size, _BATCH):
            database.write_now(_copy_runs, real, range(first, min(first + _BATCH, size)), words)
        search({"q": "carrier"}, 1)
        indexing.append(1000 * (time.perf_counter() - began) / (size - stored))
        stored = size
        for what, queries in groups.items():
            times[what].append(max(milliseconds(lambda one=one: search(*one)) for one in queries))
    database.close()
    for what, values in times.items():
        yield Figure(what, values, "ms", 100, sizes, "stored runs")
    yield Figure("Copying and indexing a run", indexing, "ms", None, sizes, "stored runs")
