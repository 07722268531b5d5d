import asyncio
import json
import time
from decimal import Decimal

import pytest
from sqlalchemy import select

from stepwell.control.callers import Caller
from stepwell.control.cleanup import delete_unused_versions, enforce_retention
from stepwell.control.pipelines import publishing
from stepwell.control.runs.budgets import spent_this_month
from stepwell.control.runs.starting import Start, start_run
from stepwell.control.sources import Attachment, Upload, prepare
from stepwell.control.spending import add_charge
from stepwell.engine.errors import NotFound
from stepwell.store import costs, retention, runs
from stepwell.store.tables.costs import Charge, Payer
from stepwell.store.tables.pipelines import locked_versions
from stepwell.store.tables.runs import blobs
from support.steps import put


def test_cost_totals_outlive_the_runs_that_spent_them(services, add_run):
    old, *_ = [add_run(status="completed", finished_at=at) for at in (1, 2, 3)]
    payer = Payer("default", old.id, "any", "a", "a", 1)
    services.database.write_now(
        add_charge, services, payer, Charge(model="any:model", input_tokens=7, output_tokens=3, usd=Decimal("0.25"))
    )
    asyncio.run(enforce_retention(services))
    assert services.database.read_now(runs.by_id, old.id) is None
    [total] = services.database.read_now(costs.grouped, "default", ["template_id"], "2000-01-01", "9999-01-01")
    assert (total.key["template_id"], costs.to_usd(total.nanos), total.input_tokens) == ("any", 0.25, 7)
    assert costs.to_usd(services.database.read_now(spent_this_month, "default")) == 0.25


def test_a_plan_that_nothing_names_goes_with_the_files_that_only_it_had(services):
    def save(how, name):
        source = json.dumps({"id": "kept", "files": ["*"], "steps": [put("a", name)]}).encode()
        files = {"own": Attachment(name.encode()), "common": Attachment(b"common")}
        prepared = prepare(services.registry, Upload(source, None, files))
        return services.database.write_now(how, services, Caller("default", "ann", "admin"), prepared).version.digest

    def stored(column):
        return set(services.database.read_now(lambda connection: connection.scalars(select(column)).all()))

    def start(digest):
        services.database.write_now(start_run, services, "default", "kept", Start("ann"), digest)

    save(publishing.publish_source, "first")
    save(publishing.publish_source, "second")
    replaced = save(publishing.save_draft, "replaced")
    save(publishing.save_draft, "draft")
    start(save(publishing.save_unlisted, "ran"))
    never_run = save(publishing.save_unlisted, "never run")
    services.cache.get_now("default", never_run)
    everything = stored(locked_versions.c.digest)

    asyncio.run(delete_unused_versions(services))
    assert stored(locked_versions.c.digest) == everything, "they are too young"
    services.database.write_now(retention.delete_unused_versions, "default", time.time())
    assert stored(locked_versions.c.digest) == everything - {replaced, never_run}
    assert stored(blobs.c.data) == {b"first", b"second", b"draft", b"ran", b"common"}
    with pytest.raises(NotFound):
        start(never_run)
