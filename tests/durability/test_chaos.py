"""The long forms run with `pytest -n0 -m large -s tests/durability/test_chaos.py`.

CHAOS_SEED picks other kills, and CHAOS_SCALE multiplies the runs and the kills.
"""

import os
import random
import time

import pytest

from support.chaos import Workload
from support.cluster import TEMPORAL, Cluster
from support.servers.postgres import new_database
from support.steps import each, for_each, put, step
from support.waiting import wait_for

SEED = int(os.environ.get("CHAOS_SEED", "1"))
SCALE = int(os.environ.get("CHAOS_SCALE", "1"))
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
    [
        pytest.param("single", 200, 4, marks=pytest.mark.timeout(600)),
        pytest.param("several", 204 * SCALE, 12 * SCALE, marks=LONG),
    ],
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


@pytest.mark.parametrize("shape", [pytest.param("single", marks=LONG)])
def test_a_run_that_mixes_every_kind_of_call_replays_wherever_its_worker_is_killed(cluster):
    """Local activities that end in any order, outlast a workflow task and cross continue-as-new are hard to replay."""
    chance, loop = random.Random(SEED), {"after": ["numbers"]}
    nested = (
        step("plain", "test.add", {"x": "{{ item }}"}, outputKey="n"),
        step("nap", "flow.sleep", {"duration": "{{ item % 50 + 1 }}ms"}),
        step("pure", "test.addPure", {"x": "{{ n }}"}, outputKey="n"),
    )
    run = cluster.begin(
        step("numbers", "test.python", {"expression": "list(range(30_000))"}, outputKey="numbers"),
        for_each("{{ numbers }}", put("same", "{{ item }}"), **loop),
        each("mixed", "{{ numbers[:1500] }}", *nested, concurrency=40, **loop),
        for_each([9, 0.5, 9], step("slow", "test.slowPure", {"seconds": "{{ item }}"}), concurrency=1, **loop),
    )
    kills = 0
    while not cluster.get(run)["finishedAt"]:
        nodes = cluster.sql("SELECT count(*) FROM nodes")[0][0] + chance.randint(500, 3000)
        query = f"SELECT 1 FROM runs WHERE finished_at IS NOT NULL OR (SELECT count(*) FROM nodes) > {nodes}"
        wait_for(lambda query=query: time.sleep(0.2) or cluster.sql(query), 180)
        cluster.kill(*cluster.workers)
        cluster.revive(*cluster.workers)
        kills += 1

    state = cluster.ended(run)["state"]
    print(f"\nSeed {SEED}: {kills} kills")
    assert (state["same"], state["mixed"]) == (list(range(30_000)), [{"n": n + 2} for n in range(1500)])
    tree = cluster.tree(run)
    assert len(tree) == len({node["path"] for node in tree}) == 4 + 30_000 + 4 * 1500 + 3
    assert {node["status"] for node in tree} == {"completed"}
    assert "ondetermin" not in cluster.log_file.read_text()
