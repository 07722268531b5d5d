"""The long forms run with `pytest -m large -s tests/durability/test_chaos.py`. CHAOS_SEED picks other kills."""

import os
import random
import time

import pytest

from support.chaos import Workload
from support.cluster import TEMPORAL, Cluster
from support.postgres import new_database

SEED = int(os.environ.get("CHAOS_SEED", "1"))
CONNECTIONS = "the store's connections"
LONG = pytest.mark.large, pytest.mark.timeout(3600)


@pytest.fixture
def cluster(tmp_path, shape):
    several = {"apis": 2, "workers": 3, "STEPWELL_DATABASE_URL": new_database()} if shape == "several" else {}
    made = Cluster(tmp_path, **several)
    try:
        yield made.up()
    finally:
        made.close()


def victims(cluster, chance, count):
    """Each kind of kill comes up before any comes twice."""
    while True:
        kinds = [[TEMPORAL], [chance.choice(cluster.apis)], [chance.choice(cluster.workers)], cluster.parts]
        if len(cluster.workers) > 1:
            kinds += [[CONNECTIONS], chance.sample(cluster.parts, 2)]
        for kind in chance.sample(kinds, len(kinds)):
            yield kind
            if not (count := count - 1):
                return


@pytest.mark.parametrize(
    ("shape", "runs", "kills"),
    [("single", 200, 4), pytest.param("single", 1200, 40, marks=LONG), pytest.param("several", 900, 30, marks=LONG)],
)
def test_no_kill_loses_a_run_or_repeats_what_was_recorded(cluster, runs, kills):
    chance, workload = random.Random(SEED), Workload(cluster)
    with workload.running():
        for parts in victims(cluster, chance, kills):
            workload.want(chance.choices(workload.templates, k=runs // kills))
            workload.wait_for_steps(chance.randint(5, runs // kills))
            if parts == [CONNECTIONS]:
                others = "datname = current_database() AND pid <> pg_backend_pid()"
                cluster.sql(f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE {others}")
            else:
                cluster.kill(*parts)
            time.sleep(chance.random())
            cluster.revive(*cluster.parts)

    tally = workload.audit()
    print(f"\nSeed {SEED}, {kills} kills: {dict(tally)}")
    assert len(workload.acknowledged) == runs
    assert tally["repeated"] + tally["unknown"], "the kills fell on running steps"


@pytest.mark.parametrize("shape", [pytest.param("several", marks=LONG)])
def test_a_rolling_restart_repeats_no_step_and_fails_no_run(cluster):
    workload = Workload(cluster)
    with workload.running():
        for part in (*cluster.workers, *cluster.apis):
            workload.want(workload.templates * 8)
            workload.wait_for_steps(30)
            cluster.restart_gently(part)

    tally = workload.audit()
    print(f"\nA rolling restart: {dict(tally)}")
    assert (len(workload.acknowledged), tally["repeated"], tally["unknown"]) == (200, 0, 0)
