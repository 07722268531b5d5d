"""Fixtures for the tests of forges and of the built-in pipelines."""

import time
from contextlib import contextmanager

import pytest
from sqlalchemy import select, update

from stepwell.store.tables.triggers import events, schedules
from support.servers.gitea import GiteaRepository, shared_gitea
from support.servers.github import GitHub
from support.servers.model_server import ModelServer
from support.stack import ok
from support.triggers import store_of
from support.waiting import wait_for
from support.workspaces import new_workspace, set_secret

WEBHOOK_SECRET = "a secret for the webhook"


class Team:
    """A workspace of its own, linked to a GitHub, whose built-in agents all use one model."""

    def __init__(self, stack, github, model):
        self.stack, self.api, self.github, self.model = stack, stack.api, github, model
        set_secret(stack, "GITHUB_TOKEN", github.token)
        set_secret(stack, "GITHUB_WEBHOOK_SECRET", WEBHOOK_SECRET)
        self.webhook_url = ok(self.api.patch("/github", json={"apiUrl": github.api_url}))["webhookUrl"]
        for agent in stack.items("/agents"):
            model.agent(stack, agent["id"], instructions=f"You are the {agent['id']}.", tools=agent["tools"])

    def switch(self, template_id, enabled=True):
        ok(self.api.patch(f"/templates/{template_id}", json={"enabled": enabled}))

    def register(self, repo_id="app", *, index=False, **record):
        self.switch("index_code", index)
        record = record or {
            "fullName": self.github.name,
            "cloneUrl": self.github.clone_url,
            "tokenSecret": "GITHUB_TOKEN",
        }
        ok(self.api.put(f"/repos/{repo_id}", json=record))

    def begin(self, template_id, pull=None, **input):
        self.switch(template_id)
        about = {"repo_full_name": self.github.name, "pr_number": pull["number"]} if pull else {}
        return self.stack.start(template_id, about | input)

    def run(self, template_id, pull=None, status="completed", **input):
        return self.stack.ended(self.begin(template_id, pull, **input), status)

    def started(self, template_id, count=1):
        """Waits for so many runs, and for their completion. Oldest first."""
        runs = wait_for(lambda: len(found := self.stack.items("/runs", templateId=template_id)) >= count and found)
        assert len(runs) == count
        return [self.stack.ended(run) for run in reversed(runs)]

    def deliver(self, action, pull, review=None):
        return self.send(*self.github.delivery(action, pull, review))

    def send(self, event, body, secret=WEBHOOK_SECRET):
        return self.github.deliver(self.webhook_url, secret, event, body)

    def tick(self, template_id):
        """Switches its schedule on, and makes a slot due."""
        self.switch(template_id)
        (trigger,) = self.stack.items("/triggers", templateId=template_id, type="schedule")
        ok(self.api.patch(f"/triggers/{trigger['id']}", json={"enabled": True}))
        due = update(schedules).filter_by(trigger_id=trigger["id"]).values(next_at=time.time() - 10, check_at=0)
        with store_of(self.stack) as store:
            store.write_now(lambda connection: connection.execute(due).close())

    def asked(self, words):
        return [call for call in self.model.calls if words in call.instructions + call.prompt]


def heard(team):
    query = select(events).filter_by(workspace_id=team.stack.workspace).order_by(events.c.id)
    with store_of(team.stack) as store:
        rows = store.read_now(lambda connection: connection.execute(query).all())
    return [(row.payload["pr_number"], row.payload.get("status", row.event)) for row in rows if "pr_id" in row.payload]


def poll(team):
    """Has one poll made, and gives how it went."""

    def polls():
        return ok(team.api.get("/github"))["polls"]

    before = polls()
    ok(team.api.patch("/github", json={"pollEvery": "1h"}))
    return wait_for(lambda: (now := polls()) != before and (now and (now[0]["polledAt"] or now[0]["error"])) and now[0])


def quiet(team):
    team.register()
    team.switch("pr_merged_cleanup", False)


@pytest.fixture
def github(tmp_path):
    with GitHub(tmp_path) as server:
        yield server


@pytest.fixture
def gitea(tmp_path):
    """A repository of its own on a real Gitea."""
    return GiteaRepository(shared_gitea(), tmp_path)


@contextmanager
def team_on(stack, forge):
    with ModelServer() as model:
        made = Team(new_workspace(stack), forge, model)
        yield made
        ok(made.api.patch("/github", json={"pollEvery": None}))
        assert not [call for call in model.calls if forge.token in str(call.json) + str(call.headers)]


@pytest.fixture
def team(stack, github):
    with team_on(stack, github) as made:
        yield made


@pytest.fixture
def gitea_team(stack, gitea):
    with team_on(stack, gitea) as made:
        yield made
