"""Every workspace has the built-in pipelines, and an upgrade keeps what people changed."""

import asyncio
import os
import shutil

import pytest

from stepwell.app import open_services
from stepwell.control.access.workspaces import create_workspace
from stepwell.control.callers import Caller
from stepwell.control.pipelines.history import find_version
from stepwell.control.pipelines.publishing import publish_source
from stepwell.control.pipelines.triggers import switch_trigger
from stepwell.control.sources import Upload, prepare
from stepwell.control.triggers.table import trigger_of
from stepwell.features.agents import service as records
from stepwell.features.agents.tables import agents
from stepwell.features.built_ins import service as seeding
from stepwell.settings import Settings
from stepwell.store import pipelines
from stepwell.store.triggers import in_workspace
from support.stack import ok
from support.workspaces import new_workspace

ENABLED = {"pr_review", "pr_merged_cleanup", "index_code", "skill_analysis", "meeting_summary"}
DISABLED = {
    *("external_pr_welcome", "cross_review", "ticket_to_pr", "pr_triage"),
    *("pre_merge_gate", "release_notes", "dep_audit", "pr_digest"),
}


def test_a_workspace_begins_with_the_thirteen_and_their_agents(stack):
    inside = new_workspace(stack)
    listed = inside.items("/templates")
    assert {one["id"]: one["enabled"] for one in listed} == {name: name in ENABLED for name in ENABLED | DISABLED}
    assert all(one["builtIn"] for one in listed)
    assert {one["id"] for one in stack.items("/templates") if one["builtIn"]} == ENABLED | DISABLED
    off = {(one["templateId"], one["type"]) for one in inside.items("/triggers") if not one["enabled"]}
    assert off == {("dep_audit", "schedule"), ("pr_digest", "schedule"), ("pr_review", "event")}
    versions = [ok(inside.api.get(f"/templates/{one['id']}/versions/published")) for one in listed]
    assert [fault for version in versions for fault in version["faults"]] == []
    named = {agent for version in versions for agent in version["agents"]}
    assert named == {agent["id"] for agent in inside.items("/agents")}


class Home:
    """A home that is opened anew for each use, with shipped files that a test may change."""

    def __init__(self, folder):
        self.files = shutil.copytree(seeding.FOLDER, folder / "templates")
        url = f"sqlite:///{folder / 'stepwell.db'}"
        if os.environ.get("STEPWELL_TEST_DATABASE") == "postgres":
            from support.servers.postgres import new_database

            url = new_database()
        self._settings = Settings(folder / "home", url)

    def open(self, use=lambda connection, services: None):
        forget_files()
        services = open_services(self._settings)
        try:
            return services.database.write_now(use, services)
        finally:
            asyncio.run(services.close())

    def ship(self, name, old, new):
        file = self.files / f"{name}.yaml"
        assert old in file.read_text()
        file.write_text(file.read_text().replace(old, new))


def forget_files():
    seeding.pipeline_files.cache_clear()
    seeding.edition.cache_clear()
    seeding._prepared.clear()


@pytest.fixture
def home(tmp_path, monkeypatch):
    made = Home(tmp_path)
    monkeypatch.setattr(seeding, "FOLDER", made.files)
    yield made
    forget_files()


def switches(connection, workspace="default"):
    return {(one.template_id, one.event): one for one in map(trigger_of, in_workspace(connection, workspace))}


def test_an_upgrade_reaches_only_unedited_pipelines_and_keeps_the_switches(home):
    def change(connection, services):
        create_workspace(connection, services.hooks, "other")
        mine = (home.files / "release_notes.yaml").read_bytes() + b"# Mine.\n"
        publish_source(
            connection, services, Caller("default", "eve", "editor"), prepare(services.registry, Upload(mine))
        )
        pipelines.set_enabled(connection, "default", "index_code", False)
        records.put_agent(connection, "default", "qa", seeding.AgentSpec(name="Mine"))
        for place, on in {("index_code", "RepoAdded"): False, ("dep_audit", "schedule"): True}.items():
            switch_trigger(connection, services, "default", switches(connection)[place].id, on)
        return {place: (one.id, one.enabled) for place, one in switches(connection).items()}

    def check(connection, services):
        def is_new(workspace, name):
            return b"# Newer." in find_version(connection, workspace, name, "published").source

        assert [is_new("default", name) for name in changed] == [False, True, True]
        assert [is_new("other", name) for name in changed] == [True, True, True]
        assert not any(pipelines.find(connection, "default", name).enabled for name in changed)
        assert pipelines.find(connection, "default", "pr_review").version == 1
        assert {place: (one.id, one.enabled) for place, one in switches(connection).items()} == before
        assert records.find(connection, agents, "default", "qa").spec == {"name": "Mine"}

    before, changed = home.open(change), ("release_notes", "index_code", "dep_audit")
    for name in changed:
        home.ship(name, "\nid:", "\n# Newer.\nid:")
    home.ship("dep_audit", "\nenabled: false", "")
    home.ship("dep_audit", "every: 7d", "every: 8d")
    home.ship("pr_digest", "1d, enabled: false", "1d")
    home.open(check)


def test_a_start_with_nothing_new_reads_no_pipeline_and_switches_the_daily_cleanup_on(home):
    daily = "pr_merged_cleanup", "schedule"
    home.open(
        lambda connection, services: switch_trigger(
            connection, services, "default", switches(connection)[daily].id, False
        )
    )
    assert len(seeding._prepared) == 13
    assert home.open(lambda connection, services: switches(connection)[daily].enabled)
    assert seeding._prepared == {}
    assert home.open(lambda connection, services: seeding.workspaces_to_seed(connection)) == []


def test_a_start_leaves_the_daily_cleanup_off_if_its_file_says_so(home):
    def edit(connection, services):
        mine = (home.files / "pr_merged_cleanup.yaml").read_bytes().replace(b"every: 1d", b"every: 1d, enabled: false")
        publish_source(
            connection, services, Caller("default", "eve", "editor"), prepare(services.registry, Upload(mine))
        )

    home.open(edit)
    assert not home.open(lambda connection, services: switches(connection)["pr_merged_cleanup", "schedule"].enabled)
    assert home.open(lambda connection, services: seeding.workspaces_to_seed(connection)) == []


def test_a_trigger_that_an_upgrade_adds_to_an_enabled_pipeline_begins_off(home):
    def enable(connection, services):
        create_workspace(connection, services.hooks, "other")
        pipelines.set_enabled(connection, "default", "pr_triage", True)

    def published(connection, services):
        place = "pr_triage", "PullRequestPublished"
        assert switches(connection)["pr_triage", "manual"].enabled
        return [switches(connection, workspace)[place].enabled for workspace in ("default", "other")]

    triggers = "triggers:\n  - {type: manual}\n  - {type: event, event: PullRequestPublished}\n"
    home.ship("pr_triage", triggers, "# None yet.\n")
    home.open(enable)
    home.ship("pr_triage", "# None yet.\n", triggers)
    assert home.open(published) == [False, True]
    home.ship("pr_triage", "\nid:", "\n# Newer.\nid:")
    assert home.open(published) == [False, True]
